"""Views from protobuf."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterator, KeysView, Mapping
from itertools import compress
from operator import attrgetter
from typing import Any, Generic, TypeVar

from launchlink.model.resolution import Entry
from launchlink.model.shapes import shapes_of
from launchlink.model.state import State
from launchlink.model.values import Value
from launchlink.model.view import View
from launchlink.wire import unparsed
from launchlink.wire.decode_cache import Memo
from launchlink.wire.records import Convert, reader
from launchlink.wire.state import state_readers
from launchlink.wire.v1 import view_pb2 as pb
from launchlink.wire.values import decode_value

T = TypeVar("T")


def decode_view(message: Any) -> View:
    """Takes a `pb.View`, or its unparsed form."""
    view = object.__new__(_Received)
    vars(view)["_message"] = message
    return view


def split(view: View) -> tuple[View, Any]:
    """The view without its fields and its history, and the unparsed resolution that has those.

    A view that was not sent comes back whole, with None.
    """
    if not isinstance(view, _Received) or "_message" not in vars(view):
        return view, None
    rest = decode_view(vars(view)["_message"])
    vars(rest).update(fields={}, raw={}, explicit=frozenset(), namespaces={}, history=())
    return rest, view._resolution


@dataclasses.dataclass(frozen=True, init=False, eq=False, repr=False)
class _Received(View):
    """A view that decodes each part when it is first read: most readers want two or three."""

    @functools.cached_property
    def _resolution(self) -> Any:
        resolution = vars(self)["_message"].resolution
        if isinstance(resolution, pb.Resolution):
            return unparsed.Resolution.FromString(resolution.SerializeToString())
        return resolution

    def __repr__(self) -> str:
        return repr(View(**_parts(self)))

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(View, **_parts(self)), ()


def _parts(view: View) -> dict[str, Any]:
    return {field.name: getattr(view, field.name) for field in dataclasses.fields(View)}


class _Part:
    def __init__(self, name: str) -> None:
        self._name, self._of_state = name, name in State.__dataclass_fields__

    @functools.cached_property
    def _read(self) -> Convert:
        if self._of_state:
            return state_readers()[self._name]
        return _IN_RESOLUTION.get(self._name) or reader(View, self._name, pb.View.DESCRIPTOR)

    def __get__(self, view: Any, _: type) -> Any:
        if view is None:
            return self
        if self._name in _IN_RESOLUTION:
            message = view._resolution
        else:
            message = view._message.state if self._of_state else view._message
        value = view.__dict__[self._name] = self._read(message)  # Which hides this from now on.
        return value


def is_resolved(fields: Mapping[str, bytes]) -> bool:
    return bool(fields) and pb.Field.FromString(fields[next(iter(fields))]).HasField("value")


def _aspect(fields: Mapping[str, bytes], read: Callable[[pb.Field], T]) -> Mapping[str, T]:
    return LazyMap(fields, lambda data: read(pb.Field.FromString(data)))


def _resolved_fields(resolution: Any) -> Mapping[str, Value]:
    fields = resolution.fields
    return _aspect(fields if is_resolved(fields) else {}, lambda field: decode_value(field.value))


def decode_entry(data: bytes) -> Entry:
    message = pb.Entry.FromString(data)
    return Entry(**{name: read(message) for name, read in _entry_readers().items()})


@functools.cache
def _entry_readers() -> dict[str, Convert]:
    """Views share an entry, so each reader gets its own copy of a value."""
    readers = {name: reader(Entry, name, pb.Entry.DESCRIPTOR) for name in shapes_of(Entry)}
    return readers | {
        "fields": lambda message: LazyMap(message.fields, decode_value),
        "rejected": lambda message: LazyMap(message.rejected, str),
        "codes": lambda message: LazyMap(message.codes, str),
    }


def _explicit(fields: Mapping[str, bytes]) -> frozenset[str]:
    keys = list(fields)
    return frozenset(compress(keys, map(_is_explicit.__getitem__, map(fields.__getitem__, keys))))


_entries = Memo(decode_entry)
_is_explicit: Memo[bytes, bool] = Memo(lambda data: pb.Field.FromString(data).explicit)
# The message has these field by field, and the model aspect by aspect.
_IN_RESOLUTION: dict[str, Convert] = {
    "fields": _resolved_fields,
    "raw": lambda m: _aspect(m.fields, lambda field: decode_value(field.raw)),
    "explicit": lambda m: _explicit(m.fields),
    "namespaces": lambda m: _aspect(m.fields, attrgetter("namespace")),
    "environment": lambda m: dict(sorted(m.environment.items())),
    "history": lambda m: tuple(map(_entries.__getitem__, m.history)),
}
for _field in dataclasses.fields(View):
    if _field.name not in ("plan", "assumed", "unchecked"):  # A plan is never sent.
        setattr(_Received, _field.name, _Part(_field.name))


class LazyMap(Mapping[str, T], Generic[T]):
    """A protobuf map whose items are decoded when they are read: most readers want five of 600."""

    def __init__(self, fields: Mapping[str, Any], read: Callable[[Any], T]) -> None:
        self._fields = fields
        self._read = read
        self._sorted: dict[str, None] | None = None

    def __getitem__(self, key: str) -> T:
        if key not in self:  # Indexing a protobuf map would add the key.
            raise KeyError(key)
        return self._read(self._fields[key])

    def __contains__(self, key: object) -> bool:
        return isinstance(key, str) and key in self._fields

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys())

    def keys(self) -> KeysView[str]:
        if self._sorted is None:
            self._sorted = dict.fromkeys(sorted(self._fields))
        return self._sorted.keys()

    def __len__(self) -> int:
        return len(self._fields)

    def __repr__(self) -> str:
        return repr(dict(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (list(self.items()),)
