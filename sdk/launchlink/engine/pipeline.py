"""The kit's resolver: free functions that read a view and return decisions."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from launchlink.model.errors import InvalidInput, Unsupported
from launchlink.model.features import Feature
from launchlink.model.hints import unknown_field
from launchlink.runtime.adapter import Decision


class Draft:
    """The fields as decided so far, read as attributes. A step cannot write to it."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        vars(self)["_values"] = values

    def __getattr__(self, name: str) -> Any:
        values = vars(self).get("_values", {})
        if name not in values:
            raise AttributeError(f"{name}: {unknown_field(name, values)}")
        return copy.deepcopy(values[name])  # Appending to a list must not decide anything.

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"a step does not assign {name}: it returns {{{name!r}: ...}}")


class Final(dict[str, Any]):
    """Decisions after which no further step runs."""


Step = Callable[[Any], Mapping[str, Any] | None]


def defaults(source: str, plugin: Callable[[Any], object]) -> Step:
    """A step for a platform's or model's plugin that assigns its defaults as attributes."""

    def step(draft: Draft) -> Mapping[str, Any]:
        recorder = _Recorder(draft)
        plugin(recorder)
        return {key: value for key, value in vars(recorder).items() if key != "_draft"}

    step.__name__ = source
    return step


class _Recorder:
    def __init__(self, draft: Draft) -> None:
        self._draft = draft

    def __getattr__(self, name: str) -> Any:
        return getattr(self._draft, name)


@dataclass(frozen=True)
class Pipeline:
    """Everything about an engine's configuration that is not its input."""

    kind: str
    version: str
    steps: Sequence[Step] = ()
    """Run in order. A step's name is the source of its decisions."""
    features: Mapping[type[Feature], Callable[[Any, Any], Mapping[str, Any]]] = field(
        default_factory=dict
    )
    """For each feature, `(feature, draft) -> fields`. It raises Unsupported to reject."""
    derived: Mapping[str, Callable[[Any], Any]] = field(default_factory=dict)
    """Accessors by path, such as "memory.pages", each a module-level `draft -> value`."""


def expand(pipeline: Pipeline, feature: Feature, values: Mapping[str, Any]) -> Mapping[str, Any]:
    if type(feature) not in pipeline.features:
        raise Unsupported(f"{pipeline.kind} has no such feature")
    fields = pipeline.features[type(feature)](feature, Draft(values))
    check_known(feature.kind, fields, values)
    # A feature that needs no field still needs its receipt.
    if not fields:
        raise InvalidInput(f"{feature.kind} must stand for at least one field")
    return fields


def run(steps: Iterable[Step], values: dict[str, Any]) -> list[Decision]:
    """Each step's decisions, which are also written into `values`."""
    decisions: list[Decision] = []
    for step in steps:
        named = step.func if isinstance(step, functools.partial) else step
        source = getattr(named, "__name__", type(named).__name__)
        decided = step(Draft(values))
        check_known(source, decided or {}, values)
        values.update(decided or {})
        decisions.append((source, dict(decided or {})))
        if isinstance(decided, Final):
            break
    return decisions


def check_known(source: str, fields: Iterable[str], known: Collection[str]) -> None:
    for key in fields:
        if key not in known:
            raise InvalidInput(f"{source} sets {key}: {unknown_field(key, known)}")
