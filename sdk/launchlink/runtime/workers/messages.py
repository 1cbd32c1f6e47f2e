"""What the main process can be told about its workers."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from launchlink.model.values import Value
from launchlink.runtime.workers.ranks import Rank


class Override(NamedTuple):
    source: str
    fields: Mapping[str, Value]


class Crash(NamedTuple):
    reason: str


class Notice(NamedTuple):
    text: str


class Gone(NamedTuple):
    rank: int


class Listening(NamedTuple):
    """One of the engine's front ends takes requests."""

    url: str | None = None
    """As it was bound, wildcard and all."""
    models: tuple[str, ...] = ()


class Loras(NamedTuple):
    """Adapters by name, each with what stands for it in a hash, or None once it is unloaded."""

    keys: Mapping[str, str | None]


class Pause(NamedTuple):
    """A part of the engine has stopped taking requests or, with no reason, takes them again."""

    part: str
    why: str


class Removed(NamedTuple):
    """From the mailbox itself: a file in its folder, such as a socket, has been removed."""

    path: str


Message = Rank | Override | Crash | Notice | Gone | Listening | Loras | Pause | Removed
