"""Finds what each adapter knows of its engine, for code that runs outside that engine."""

from __future__ import annotations

import functools
import importlib
import importlib.metadata
import importlib.util
import pkgutil
from pathlib import Path
from types import ModuleType

from launchlink.model.errors import LaunchlinkError

_ENTRY_POINTS = "launchlink.adapters"


@functools.cache
def modules_named(name: str) -> dict[str, ModuleType]:
    """The module of this name in each adapter that has one, by the kind of its engine.

    An adapter is a folder in `launchlink.adapters`, or a package that an entry point in the group
    of that name points to. Neither it nor this module of it may import the engine.
    """
    folders = pkgutil.iter_modules([str(Path(__file__).with_name("adapters"))])
    packages = {
        folder.name: f"launchlink.adapters.{folder.name}" for folder in folders if folder.ispkg
    }
    packages |= {e.name: e.module for e in importlib.metadata.entry_points(group=_ENTRY_POINTS)}
    found = {}
    for kind, package in packages.items():
        try:
            if importlib.util.find_spec(f"{package}.{name}"):
                found[kind] = importlib.import_module(f"{package}.{name}")
        except Exception as error:
            raise LaunchlinkError(
                f"the adapter {package} for {kind} is broken: {error!r}"
            ) from error
    return found
