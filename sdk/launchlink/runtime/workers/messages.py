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


class Listening:
    """One of the engine's front ends takes requests."""


class Pause(NamedTuple):
    """A part of the engine has stopped taking requests or, with no reason, takes them again."""

    part: str
    why: str


class Removed(NamedTuple):
    """From the mailbox itself: a file in its folder, such as a socket, has been removed."""

    path: str


Message = Rank | Override | Crash | Notice | Gone | Listening | Pause | Removed
