"""Views back from the JSON that `View.to_json` gives."""

from __future__ import annotations

import base64
import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from launchlink.model.declarations import Declaration
from launchlink.model.errors import InvalidInput
from launchlink.model.features import FEATURES, Feature
from launchlink.model.kv import Capacity, EventSource, KvDescription, MetricsSource
from launchlink.model.phases import Phase, Word
from launchlink.model.resolution import Entry, Origin, Outcome, Receipt
from launchlink.model.values import Opaque, Redacted
from launchlink.model.view import Ending, View

T = TypeVar("T")
W = TypeVar("W", bound=Word)


def view_from_json(document: Any) -> View:
    """Keys that a later release added are passed over."""
    try:
        return _view(document)
    except KeyError as error:
        raise InvalidInput(f"not a saved view: it lacks the key {error}") from None
    except (AttributeError, TypeError, ValueError) as error:
        raise InvalidInput(f"not a saved view: {error}") from None


def value_from_json(item: Any) -> Any:
    match item:
        case {"$float": text}:
            return float(text)
        case {"$bytes": text}:
            return base64.b64decode(text)
        case {"$redacted": _}:
            return Redacted()
        case {"$opaque": name}:
            return Opaque(name)
        case {"$map": pairs}:
            return {value_from_json(key): value_from_json(value) for key, value in pairs}
        case dict():
            return _values(item)
        case list():
            return list(map(value_from_json, item))
    return item


def _view(saved: Mapping[str, Any]) -> View:
    if not isinstance(saved, dict):
        raise TypeError("expected an object, as `launchlink get --json` prints")
    fields, raw = _values(saved["fields"]), _values(saved["raw"])
    raw = {**dict.fromkeys(fields), **raw}
    kv, capacity, previous = map(saved.get, ("kv", "capacity", "previous"))
    handed = saved.get("launch_declaration")
    return _record(
        View,
        saved,
        name=str(saved["name"]),
        phase=_word(Phase, saved["phase"]),
        receipts=tuple(map(_receipt, saved["receipts"])),
        kv=kv
        and _record(
            KvDescription, {"dtype": None, **kv}, sources=_each(EventSource, kv["sources"])
        ),
        metrics=_each(MetricsSource, saved.get("metrics", ())),
        capacity=capacity and _record(Capacity, capacity),
        notices=tuple(saved.get("notices", ())),
        previous=previous and _record(Ending, previous, phase=_word(Phase, previous["phase"])),
        declarations=tuple(map(_declaration, saved.get("declarations", ()))),
        launch_declaration=handed and _declaration(handed),
        fields=fields,
        raw=raw,
        explicit=frozenset(saved.get("explicit", ())),
        history=tuple(map(_entry, saved.get("history", ()))),
    )


def _receipt(saved: Mapping[str, Any]) -> Receipt:
    origin, outcome = (
        _word(Origin, saved.get("origin", "require")),
        _word(Outcome, saved["outcome"]),
    )
    return _record(Receipt, {"name": "", **_values(saved)}, origin=origin, outcome=outcome)


def _entry(saved: Mapping[str, Any]) -> Entry:
    fields, yielded = _values(saved["fields"]), frozenset(saved["yielded"])
    return _record(
        Entry, saved, origin=_word(Origin, saved["origin"]), fields=fields, yielded=yielded
    )


def _declaration(saved: Mapping[str, Any]) -> Declaration:
    features = (_record(FEATURES.get(kind, Feature), o) for kind, o in saved["features"].items())
    fields = {kind: _values(saved[kind]) for kind in ("require", "prefer")}
    return _record(Declaration, saved, features=tuple(features), **fields)


def _word(kind: type[W], text: object) -> W:
    if not isinstance(text, str):
        raise TypeError(f"a {kind.__name__.lower()} is text")
    return kind.__members__.get(text.upper(), kind["UNKNOWN"])


def _values(saved: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value_from_json(item) for key, item in saved.items()}


def _each(kind: Callable[..., T], items: Any) -> tuple[T, ...]:
    return tuple(_record(kind, item) for item in items)


def _record(kind: Callable[..., T], saved: Mapping[str, Any], **converted: Any) -> T:
    names = {field.name for field in dataclasses.fields(kind)}  # type: ignore[arg-type]
    return kind(**{**{key: saved[key] for key in names & saved.keys()}, **converted})
