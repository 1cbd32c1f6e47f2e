"""What launchlink knows of Dynamo where that is not installed."""

import os

from launchlink.adapters import ForwardPassMetrics, Support
from launchlink.adapters.dynamo.switches import METRICS_PORT
from launchlink.adapters.dynamo.workloads import pods_of_graph
from launchlink.model.declarations import Declaration


def _launch_variables(declaration: Declaration) -> dict[str, str]:
    """Dynamo reads this switch before any plugin loads."""
    if any(isinstance(feature, ForwardPassMetrics) for feature in declaration.features):
        return {METRICS_PORT: os.environ.get(METRICS_PORT) or "20380"}
    return {}


SUPPORT = Support(
    launch_variables=_launch_variables, workloads={"DynamoGraphDeployment": pods_of_graph}
)
