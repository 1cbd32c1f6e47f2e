"""The variables by which Dynamo turns its features on."""

import os
import sys

METRICS_PORT = "DYN_FORWARDPASS_METRIC_PORT"
METRICS_REMEDY = f"set {METRICS_PORT} for the worker, as `launchlink run --fpm` and launch.env do"
SNAPSHOT_REMEDY = "Dynamo takes a snapshot only with DYN_SNAPSHOT_CONTROL_DIR set"


def is_worker(kind: str) -> bool:
    """Whether this process is Dynamo's worker for that kind of engine."""
    return f"dynamo.{kind}.main" in sys.modules


def gms_v1() -> bool:
    return os.environ.get("DYN_GMS_USE_V1") == "true"


def takes_snapshot() -> bool:
    under_dynamo = "dynamo.common.snapshot.lifecycle" in sys.modules
    return under_dynamo and bool(os.environ.get("DYN_SNAPSHOT_CONTROL_DIR"))
