"""All the engines of some manifests, each under a name of its own."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from dataclasses import replace
from typing import BinaryIO

from launchlink.manifests.jobs import read_manifest
from launchlink.planning.job import CannotPlan, Job


def read_fleet(files: Iterable[BinaryIO], gpu: str | None) -> tuple[list[Job], dict[str, str]]:
    """The jobs and, by name, why the other engines cannot be planned.

    A name that repeats gets a number, as in "decode#2". Raises CannotPlan if there is no engine.
    """
    if not (found := read_manifest(files, gpu)):
        raise CannotPlan("cannot plan: no container in the manifest runs an engine")
    jobs: dict[str, Job] = {}
    unread: dict[str, str] = {}
    for each in found:
        name, numbers = each.name, itertools.count(2)
        while name in jobs or name in unread:
            name = f"{each.name}#{next(numbers)}"
        if isinstance(each, Job):
            jobs[name] = replace(each, name=name)
        else:
            unread[name] = each.why
    return list(jobs.values()), unread
