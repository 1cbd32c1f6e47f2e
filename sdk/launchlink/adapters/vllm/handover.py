"""The file in which vLLM's main process leaves the declared values for its children.

No object of vLLM's could carry them, since API servers build their config anew from the flags.
"""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from launchlink.runtime.workers.mailbox import pinned

if TYPE_CHECKING:
    from launchlink.adapters.vllm.placement import Place
    from launchlink.model.resolution import Resolution
    from launchlink.runtime.driver import Driver
    from launchlink.runtime.workers.relay import Relay

_VARIABLE = "LAUNCHLINK_PARENT"
_FILE = "handover"


class Handover(NamedTuple):
    relay: Relay
    arguments: dict[str, Any]
    """What the launchers' declarations came to."""
    resolution: Resolution
    place: Place | None
    engine: str
    process: int


def leave(driver: Driver, arguments: dict[str, Any], place: Place | None) -> None:
    engine, resolution = os.environ["LAUNCHLINK_ENGINE"], driver.boot.resolution
    handover = Handover(driver.relay, arguments, resolution, place, engine, os.getpid())
    driver.leave_for_workers(_FILE, handover)
    os.environ[_VARIABLE] = driver.relay.folder


def withhold() -> None:
    """The children that start from now on belong to another engine."""
    os.environ.pop(_VARIABLE, None)


def inherited() -> Handover | None:
    """The handover of the engine that this process belongs to."""
    folder = os.environ.get(_VARIABLE)
    found: Handover | None = pinned(Path(folder), _FILE) if folder else None
    return found if found and found.engine == os.environ.get("LAUNCHLINK_ENGINE") else None
