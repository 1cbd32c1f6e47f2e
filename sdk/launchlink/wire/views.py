"""Views from protobuf."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Iterator, Mapping
from operator import attrgetter
from typing import Any, Generic, TypeVar

from launchlink.model.resolution import Entry
from launchlink.model.state import State
from launchlink.model.values import Value
from launchlink.model.view import View
from launchlink.wire.records import Convert, decoder, reader
from launchlink.wire.state import state_readers
from launchlink.wire.v1 import view_pb2 as pb
from launchlink.wire.values import decode_value

T = TypeVar("T")


def decode_view(message: pb.View) -> View:
    view = object.__new__(_Received)
    vars(view)["_message"] = message
    return view


@dataclasses.dataclass(frozen=True, init=False, eq=False, repr=False)
class _Received(View):
    """A view that decodes each part when it is first read: most readers want two or three."""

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
        message = view._message.state if self._of_state else view._message
        value = view.__dict__[self._name] = self._read(message)  # Which hides this from now on.
        return value


def _resolved_fields(message: pb.View) -> Mapping[str, Value]:
    fields = message.resolution.fields
    resolved = bool(fields) and fields[next(iter(fields))].HasField("value")
    return _Column(fields if resolved else {}, lambda field: decode_value(field.value))


# The message has these field by field, and the model aspect by aspect.
_IN_RESOLUTION: dict[str, Callable[[pb.View], Any]] = {
    "fields": _resolved_fields,
    "raw": lambda m: _Column(m.resolution.fields, lambda field: decode_value(field.raw)),
    "explicit": lambda m: frozenset(
        k for k, field in m.resolution.fields.items() if field.explicit
    ),
    "namespaces": lambda m: _Column(m.resolution.fields, attrgetter("namespace")),
    "environment": lambda m: dict(sorted(m.resolution.environment.items())),
    "history": lambda m: tuple(map(decoder(Entry, pb.Entry.DESCRIPTOR), m.resolution.history)),
}
for _field in dataclasses.fields(View):
    if _field.name not in ("plan", "assumed", "unchecked"):  # A plan is never sent.
        setattr(_Received, _field.name, _Part(_field.name))


class _Column(Mapping[str, T], Generic[T]):
    """One aspect of each field, decoded when it is read: most readers want five of 600."""

    def __init__(self, fields: Mapping[str, pb.Field], read: Callable[[pb.Field], T]) -> None:
        self._fields = fields
        self._read = read

    def __getitem__(self, key: str) -> T:
        if key not in self:  # Indexing a protobuf map would add the key.
            raise KeyError(key)
        return self._read(self._fields[key])

    def __contains__(self, key: object) -> bool:
        return isinstance(key, str) and key in self._fields

    def __iter__(self) -> Iterator[str]:
        return iter(sorted(self._fields))

    def __len__(self) -> int:
        return len(self._fields)

    def __repr__(self) -> str:
        return repr(dict(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (list(self.items()),)
