"""A boot up to where weights would load, in the process that a plan starts.

It needs neither gRPC nor protobuf, since that process may be of an environment without launchlink.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Any

from launchlink.model.declarations import Declaration
from launchlink.model.phases import Phase
from launchlink.model.resolution import pending
from launchlink.model.view import View
from launchlink.runtime.adapter import Adapter
from launchlink.runtime.boot import Boot
from launchlink.runtime.driver import Driver
from launchlink.runtime.workers.ranks import Rank, combine

# In place of a wildcard: nobody knows yet where the engine will run. The suffix never resolves.
_UNKNOWN_HOST = "engine.invalid"


def planned_boot(
    adapter: Adapter,
    declaration: Declaration,
    resolve: Callable[[], object],
    ranks: Callable[[], Collection[Rank]],
) -> View:
    """`resolve` runs the engine's rules. `ranks` says what its workers then would."""
    driver = Driver(adapter, None, None if declaration.empty else declaration)
    with contextlib.suppress(Exception, SystemExit), driver.guard():  # It becomes the reason.
        driver.declare()
        resolve()
        driver.resolved()
        with driver.attempt("no kv", needed=False):
            driver.enter(Phase.RESOLVED, combine(ranks(), lambda: _UNKNOWN_HOST))
    view, schema = view_of(driver.boot, name=declaration.name, plan=True), driver.boot.schema
    declared = {*declaration.require, *declaration.prefer}
    guarded = ",".join(sorted(key for key in declared if key in schema and not schema[key].remote))
    notice = f"declared remotely, and not by `run`, this needs LAUNCHLINK_ALLOW={guarded}"
    return replace(view, notices=(*view.notices, notice)) if guarded else view


def view_of(boot: Boot, **identity: Any) -> View:
    """What a service would make of its reports."""
    resolution = boot.resolution.as_shown()
    return View(
        **identity,
        **vars(replace(boot.state, launch_declaration=None)),
        declarations=boot.declarations,
        fields=resolution.fields if resolution.complete else {},
        raw=resolution.raw,
        explicit=resolution.explicit.intersection(resolution.raw),
        namespaces={key: spec.namespace for key, spec in boot.schema.items()},
        history=resolution.entries,
    )


def refused(kind: str, version: str, declaration: Declaration, reason: str) -> View:
    """The plan for a command line that the engine does not even parse."""
    return View(
        name=declaration.name,
        plan=True,
        kind=kind,
        version=version,
        phase=Phase.FAILED,
        reason=reason,
        receipts=pending([declaration]),
    )
