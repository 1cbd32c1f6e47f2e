"""The model's dataclasses as JSON, with a key for each field."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from launchlink.model.shapes import Shape, shapes_of
from launchlink.model.values import to_json


@functools.cache
def json_writer(kind: type) -> Callable[[Any], dict[str, Any]]:
    writers = [(name, _writer(shape)) for name, shape in shapes_of(kind).items()]
    return lambda record: {
        name: write(getattr(record, name)) if write else getattr(record, name)
        for name, write in writers
    }


def _writer(shape: Shape) -> Callable[[Any], Any] | None:
    """None for what is JSON as it stands."""
    form, held = shape
    match form:
        case "scalar" | "word":
            return None
        case "value":
            return to_json
        case "time":
            return lambda time: time and time.isoformat("T", "milliseconds").replace("+00:00", "Z")
        case "record":
            return json_writer(held)
        case "features":
            return lambda features: {f.kind: json_writer(f.__class__)(f) for f in features}
        case "set":
            return sorted
    write = _writer(held)
    match form:
        case "optional":
            return (lambda item: None if item is None else write(item)) if write else None
        case "tuple":
            return (lambda items: list(map(write, items))) if write else list
        case "map":
            return (lambda items: {k: write(v) for k, v in items.items()}) if write else dict
