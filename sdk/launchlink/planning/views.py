"""The view of a boot that reports to no service."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from launchlink.model.view import View
from launchlink.runtime.boot import Boot


def view_of(boot: Boot, **identity: Any) -> View:
    """What a service would make of its reports."""
    resolution = boot.resolution.as_shown()
    return View(
        **identity,
        **vars(replace(boot.state, launch_declaration=None, server=None)),
        declarations=boot.declarations,
        fields=resolution.fields if resolution.complete else {},
        raw=resolution.raw,
        explicit=resolution.explicit.intersection(resolution.raw),
        namespaces={key: spec.namespace for key, spec in boot.schema.items()},
        history=resolution.entries,
        environment=resolution.environment,
    )
