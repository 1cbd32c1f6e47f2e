"""An adapter's part of a plan."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

from launchlink.model.resolution import Resolution
from launchlink.planning.job import Invocation
from launchlink.runtime.adapter import Adapter
from launchlink.runtime.workers.messages import Description


class Steps(NamedTuple):
    """A boot that has parsed its flags, and stops short of the weights."""

    adapter: Adapter
    resolve: Callable[[], object]
    """Runs the engine's rules."""
    workers: Callable[[Resolution, list[str]], Collection[Description]]
    """What its workers then would say. It adds to the list what it could not check."""


class Planner(NamedTuple):
    """Takes the installed engine through its own boot code."""

    version: str
    parse: Callable[[Invocation, str | None], Steps]
    """Given the command, and the kind of GPU unless it is this machine's."""
    free_form: Mapping[str, Collection[str]] = {}
    """As in a `FieldSpec`, by flag: for the message about a command that does not parse."""
