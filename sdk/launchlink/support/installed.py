"""Finds the installed adapters, and asks them."""

from __future__ import annotations

import functools
import importlib.metadata
import pkgutil
from collections.abc import Mapping
from pathlib import Path

from launchlink.model.declarations import Declaration
from launchlink.model.errors import LaunchlinkError
from launchlink.support.record import Endpoint, Planning, Support

_ENTRY_POINTS = "launchlink.adapters"
_NONE = Support()


@functools.cache
def supported() -> Mapping[str, Support]:
    """What each adapter offers, by the kind of its engine."""
    # Ours are not entry points, since a plan lends this package to environments that lack it.
    folders = pkgutil.iter_modules([str(Path(__file__).parents[1] / "adapters")])
    homes = {f.name: f"launchlink.adapters.{f.name}.support:SUPPORT" for f in folders if f.ispkg}
    homes |= {e.name: e.value for e in importlib.metadata.entry_points(group=_ENTRY_POINTS)}
    return {kind: _load(kind, home) for kind, home in homes.items()}


def support_of(kind: str) -> Support:
    """An engine of an unknown kind gets the defaults."""
    return supported().get(kind, _NONE)


def plannable() -> dict[str, Planning]:
    return {kind: each.planning for kind, each in supported().items() if each.planning}


def endpoints() -> dict[str, Endpoint]:
    return {kind: each.endpoint for kind, each in supported().items() if each.endpoint}


def launch_variables(declaration: Declaration) -> dict[str, str]:
    asked = (each.launch_variables(declaration) for each in supported().values())
    return {name: value for variables in asked for name, value in variables.items()}


def _load(kind: str, home: str) -> Support:
    try:
        support = pkgutil.resolve_name(home)
    except Exception as error:
        raise LaunchlinkError(f"the adapter {home} for {kind} is broken: {error!r}") from error
    if not isinstance(support, Support):
        raise LaunchlinkError(
            f"the entry point {kind} in the group {_ENTRY_POINTS} must name a Support, "
            f"as in PACKAGE.support:SUPPORT, and not {home}"
        )
    return support
