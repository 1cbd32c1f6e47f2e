"""Views back from the JSON that `View.to_json` gives."""

from __future__ import annotations

import base64
import functools
from collections.abc import Callable, Mapping
from datetime import datetime
from sys import intern
from typing import Any

from launchlink.model.declarations import Declaration
from launchlink.model.errors import InvalidInput
from launchlink.model.features import FEATURES, Feature
from launchlink.model.kv import KvDescription
from launchlink.model.notices import with_codes
from launchlink.model.phases import Word
from launchlink.model.resolution import Entry, Origin, Receipt
from launchlink.model.shapes import Shape, shapes_of
from launchlink.model.values import Opaque, Redacted
from launchlink.model.view import Ending, View

# Every release saves these, so no default may stand in for one. A new field does not belong here.
_ALWAYS_SAVED: dict[type, tuple[str, ...]] = {
    View: ("fields", "raw", "name", "phase", "receipts"),
    Declaration: ("features", "require", "prefer"),
    Ending: ("phase",),
    Entry: ("fields", "yielded", "origin"),
    KvDescription: ("sources",),
    Receipt: ("outcome",),
}
# A file may leave these out, though their classes have no default for them.
_IF_MISSING: dict[type, dict[str, Any]] = {
    KvDescription: {"dtype": None},
    Receipt: {"name": "", "origin": Origin.REQUIRE},
}


def view_from_json(document: Any) -> View:
    """Keys that a later release added are passed over."""
    return ViewReader().read(document)


class ViewReader:
    """For the views of a fleet. They share the namespaces and the entries that they repeat."""

    def __init__(self) -> None:
        self._namespaces: Any = {}
        self._entries: dict[str, Entry] = {}

    def read(self, document: Any) -> View:
        try:
            return self._view(document)
        except KeyError as error:
            raise InvalidInput(f"not a saved view: it lacks the key {error}") from None
        except (AttributeError, TypeError, ValueError) as error:
            raise InvalidInput(f"not a saved view: {error}") from None

    def _view(self, saved: Any) -> View:
        if not isinstance(saved, dict):
            raise TypeError("expected an object, as `launchlink get --json` prints")
        parts = _parts_reader(View)({**saved, "history": (), "namespaces": {}})
        if self._namespaces != (namespaces := saved.get("namespaces", {})):
            self._namespaces = dict(namespaces)
        parts["namespaces"] = self._namespaces
        parts["history"] = tuple(map(self._entry, saved.get("history", ())))
        parts["name"] = str(parts["name"])
        parts["raw"] = {**dict.fromkeys(parts["fields"]), **parts["raw"]}
        parts["notices"] = with_codes(parts.get("notices", ()), saved.get("notice_codes", ()))
        return View(**parts)

    def _entry(self, saved: Any) -> Entry:
        if (spelling := repr(saved)) not in self._entries:  # Unlike ==, it tells 1 from True.
            self._entries[spelling] = json_reader(Entry)(saved)
        return self._entries[spelling]


def value_from_json(item: Any) -> Any:
    if not isinstance(item, (dict, list)):  # As most of an engine's 600 fields are.
        return item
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
            return {key: value_from_json(value) for key, value in item.items()}
    return list(map(value_from_json, item))


def json_reader(kind: type) -> Callable[[Any], Any]:
    read = _parts_reader(kind)
    return lambda saved: kind(**read(saved))


@functools.cache
def _parts_reader(kind: type) -> Callable[[Mapping[str, Any]], dict[str, Any]]:
    readers = {name: _reader(shape) for name, shape in shapes_of(kind).items()}
    needed, if_missing = _ALWAYS_SAVED.get(kind, ()), _IF_MISSING.get(kind, {})

    def read_parts(saved: Mapping[str, Any]) -> dict[str, Any]:
        parts = if_missing.copy()
        for name, item in saved.items():
            if name in readers:
                parts[name] = read(item) if (read := readers[name]) else item
        for name in needed:
            if name not in parts:
                raise KeyError(name)
        return parts

    return read_parts


def _reader(shape: Shape) -> Callable[[Any], Any] | None:
    """None for what JSON gives as the model has it."""
    form, held = shape
    match form:
        case "scalar":
            return None
        case "value":
            return value_from_json
        case "time":
            return lambda text: text and datetime.fromisoformat(text.replace("Z", "+00:00"))
        case "word":
            return functools.partial(_word, held)
        case "record":
            return json_reader(held)
        case "features":
            return _features
        case "set":
            return frozenset
    read = _reader(held)
    match form:
        case "optional":
            return (lambda item: None if item is None else read(item)) if read else None
        case "tuple":
            return (lambda items: tuple(map(read, items))) if read else tuple
        case "map":  # A fleet's views have the same keys, which would take most of its memory.
            return (lambda items: {intern(k): read(v) for k, v in items.items()}) if read else dict


def _word(kind: type[Word], text: object) -> Word:
    if not isinstance(text, str):
        raise TypeError(f"a {kind.__name__.lower()} is text")
    return kind.__members__.get(text.upper(), kind["UNKNOWN"])


def _features(saved: Mapping[str, Any]) -> tuple[Feature, ...]:
    return tuple(json_reader(FEATURES.get(kind, Feature))(o) for kind, o in saved.items())
