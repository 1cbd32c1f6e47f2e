"""The file in which vLLM's main process leaves the declared values for its children.

No object of vLLM's could carry them, since API servers build their config anew from the flags.
"""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any, NamedTuple

from launchlink.adapters import Channel, Plugin

if TYPE_CHECKING:
    from launchlink.adapters.vllm.placement import Place
    from launchlink.model.resolution import Resolution

_VARIABLE = "LAUNCHLINK_PARENT"


class Handover(NamedTuple):
    channel: Channel
    arguments: dict[str, Any]
    """What the launchers' declarations came to."""
    resolution: Resolution
    place: Place | None
    engine: str
    process: int


def leave(plugin: Plugin, arguments: dict[str, Any], place: Place | None) -> None:
    engine, channel = os.environ["LAUNCHLINK_ENGINE"], plugin.channel
    handover = Handover(channel, arguments, plugin.resolution, place, engine, os.getpid())
    plugin.leave_for_workers(handover)
    os.environ[_VARIABLE] = channel.folder


def withhold() -> None:
    """The children that start from now on belong to another engine."""
    os.environ.pop(_VARIABLE, None)


def inherited() -> Handover | None:
    """The handover of the engine that this process belongs to."""
    found: Handover | None = Channel(os.environ.get(_VARIABLE, "")).left_for_workers()
    return found if found and found.engine == os.environ.get("LAUNCHLINK_ENGINE") else None


def channel() -> Channel:
    """To that engine's boot. Unlike the plugin's, it leads nowhere for a second engine."""
    found = inherited()
    return found.channel if found else Channel()
