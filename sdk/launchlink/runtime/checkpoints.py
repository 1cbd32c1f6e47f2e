"""Whether a process is free of gRPC, and so fit to be checkpointed."""

import contextlib
import logging
import time
from pathlib import Path

from launchlink.wire.retry import Retry

_NAMES = ("event_engine", "grpc_", "lifeguard", "default-executo", "resolver-execut")
_PATIENCE = 2.0


def wait_until_grpc_is_gone() -> None:
    """Its sockets and threads outlive the closing of the last channel by a moment."""
    retry = Retry(_PATIENCE)
    while _grpc_runs():
        if retry.expired:
            logging.getLogger("launchlink").warning(
                "launchlink: something else in this process still uses gRPC"
            )
            return
        time.sleep(retry.pause())


def _grpc_runs() -> bool:
    for thread in Path("/proc/self/task").glob("*/comm"):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):  # It has just ended.
            if thread.read_text().startswith(_NAMES):
                return True
    return False
