"""What the service keeps, in memory and in its store."""

from __future__ import annotations

import bisect
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Generic, TypeVar

from launchlink.model.declarations import Declaration
from launchlink.model.phases import Phase
from launchlink.wire.declarations import decode_declaration
from launchlink.wire.v1 import service_pb2, view_pb2
from launchlink.wire.views import decode_word

T = TypeVar("T")


@dataclass(frozen=True)
class DeclarationRecord:
    declaration: Declaration
    revision: int


@dataclass(frozen=True)
class EngineRecord:
    """A view, serialized once for all of its readers.

    Its bytes are a GetResponse and a WatchResponse alike, since both hold the view as field 1.
    """

    full: bytes
    summary: bytes
    sequence: int
    changed_at: float

    @classmethod
    def of(cls, view: view_pb2.View, sequence: int, changed_at: float) -> EngineRecord:
        response = service_pb2.GetResponse(view=view)
        full = response.SerializeToString()
        response.view.ClearField("resolution")
        return cls(full, response.SerializeToString(), sequence, changed_at)

    def frame(self, summary: bool) -> bytes:
        return self.summary if summary else self.full

    def whole_view(self) -> view_pb2.View:
        """A copy to change."""
        return service_pb2.GetResponse.FromString(self.full).view

    @cached_property
    def view(self) -> view_pb2.View:
        return service_pb2.GetResponse.FromString(self.summary).view

    @cached_property
    def phase(self) -> Phase:
        return decode_word(Phase, self.view.state.phase)

    @property
    def holds_name(self) -> bool:
        return self.phase.live and not self.view.state.detached

    @cached_property
    def sealed(self) -> tuple[Declaration, ...]:
        return tuple(map(decode_declaration, self.view.declarations))


@dataclass(frozen=True)
class Change:
    """One atomic step of the store. None removes a record."""

    revision: int
    declarations: Mapping[tuple[str, str], DeclarationRecord | None] = field(default_factory=dict)
    """By name and source."""
    engines: Mapping[str, EngineRecord | None] = field(default_factory=dict)


class NameMap(Generic[T]):
    """Items by name, which finds those below a name without looking at the rest."""

    def __init__(self) -> None:
        self._items: dict[str, T] = {}
        self._names: list[str] = []

    def get(self, name: str) -> T | None:
        return self._items.get(name)

    def put(self, name: str, item: T | None) -> None:
        if item is not None:
            if name not in self._items:
                bisect.insort(self._names, name)
            self._items[name] = item
        elif self._items.pop(name, None) is not None:
            del self._names[bisect.bisect_left(self._names, name)]

    def under(self, prefix: str) -> dict[str, T]:
        """The name itself and all below it, sorted."""
        names = self._names
        if prefix:  # "0" follows "/".
            start, end = (bisect.bisect_left(names, prefix + edge) for edge in "/0")
            names = [prefix] * (prefix in self._items) + names[start:end]
        return {name: self._items[name] for name in names}
