"""What a boot can be told by the engine's processes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from launchlink.model.facts import Facts
from launchlink.model.notices import Notice
from launchlink.model.values import Value


class FieldChange(NamedTuple):
    """The value that one worker has in place of the resolved one."""

    source: str
    value: Value
    at_run_time: bool = False
    """Else it was made while the worker started, and counts as one of the engine's rules."""
    cut: bool = False
    """A limit that this rank could not meet. Then the engine does not meet it either."""


class Description(NamedTuple):
    """All that one worker says of itself. Its next one replaces it."""

    worker: int
    """Any number that is this worker's own, such as its process id."""
    facts: Facts
    changes: Mapping[str, FieldChange] = {}


class Override(NamedTuple):
    source: str
    fields: Mapping[str, Value]


class Crash(NamedTuple):
    reason: str


class Gone(NamedTuple):
    worker: int


class Listening(NamedTuple):
    """One of the engine's front ends takes requests."""

    url: str | None = None
    models: tuple[str, ...] = ()


class Loras(NamedTuple):
    """Adapters by name, each with what stands for it in a hash, or None once it is unloaded."""

    keys: Mapping[str, str | None]


class Pause(NamedTuple):
    """A part of the engine has stopped taking requests or, with no reason, takes them again."""

    part: str
    why: str


class FileRemoved(NamedTuple):
    """From the mailbox itself: a file in its folder, such as a socket, is gone."""

    path: str


Message = Description | Override | Crash | Notice | Gone | Listening | Loras | Pause | FileRemoved
