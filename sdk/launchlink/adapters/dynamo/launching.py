"""What a launch must put in the environment of a Dynamo worker. Other engines ignore it."""

import os

from launchlink.adapters.dynamo.switches import METRICS_PORT
from launchlink.model.declarations import Declaration
from launchlink.model.features import ForwardPassMetrics


def environment(declaration: Declaration) -> dict[str, str]:
    # Dynamo reads this switch before any plugin loads.
    if any(isinstance(feature, ForwardPassMetrics) for feature in declaration.features):
        return {METRICS_PORT: os.environ.get(METRICS_PORT) or "20380"}
    return {}
