"""One engine to plan, and how to tell which adapter's it is."""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from launchlink.model.declarations import Declaration, Want
from launchlink.model.errors import InvalidInput
from launchlink.model.precedence import seal
from launchlink.support.installed import plannable


class CannotPlan(InvalidInput):
    """No plan could be made. That says nothing of whether the engine would boot."""


@dataclass(frozen=True)
class Job:
    """An engine's command, and what it would be started with."""

    command: Sequence[str]
    name: str = "plan"
    gpu: str | None = None
    """None for this machine's own hardware."""
    gpu_count: int | None = None
    """On its node. None for as many as the command asks for."""
    environment: Mapping[str, str] | None = None
    """The engine's variables. None for this process's."""
    declaration: Declaration | None = None
    """As from `launchlink run`, so it may set any field."""
    standing: Sequence[Declaration] = ()
    """As from the service, weakest first."""
    engine_name: str | None = None
    """Its LAUNCHLINK_ENGINE, if a manifest sets that."""
    trusted: bool = True
    """If not, its plan runs no Python code but that of installed packages."""
    assumed: Sequence[str] = ()
    """What was assumed to make this job, for the plan to repeat."""


def declared(
    job: Job, name: str, source: str, wants: Iterable[Want], standing: Iterable[Declaration]
) -> Job:
    """The job as `run` would start it under this name, given all of the service's declarations.

    A job that names its own engine has that name instead, up to any part that only its pod knows.
    """
    parts = (job.engine_name or "").split("/")
    fixed = itertools.takewhile(lambda part: "{" not in part and "\0" not in part, parts)
    name = "/".join(fixed) or name
    own = Declaration.of(name, source, wants)
    return replace(job, declaration=own, standing=seal(name, standing))


class Invocation(NamedTuple):
    """A command, taken apart."""

    kind: str
    program: str
    """One of that adapter's `Planning.programs`."""
    flags: list[str]


def invocation_of(command: Sequence[str]) -> Invocation | None:
    """None if it starts no engine that an adapter can plan."""
    words = list(command)
    if words and re.fullmatch(r"python[\d.]*", os.path.basename(words[0])):
        while words[1:] and re.fullmatch(r"-[uBOsSE]+", words[1]):
            del words[1]
        words = words[2:] if words[1:2] == ["-m"] else words[1:]
    words[:1] = map(os.path.basename, words[:1])
    for kind, engine in plannable().items():
        for program in engine.programs:
            if words[: len(start := program.split())] == start:
                return Invocation(kind, program, words[len(start) :])
    return None


def is_an_engines(variable: str) -> bool:
    """Whether this variable can change a plan. No other is taken from a manifest."""
    patterns = [engine.variables for engine in plannable().values()]
    return bool(re.fullmatch("|".join([*patterns, "LAUNCHLINK_ALLOW"]), variable))
