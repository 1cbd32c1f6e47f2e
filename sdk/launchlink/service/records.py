"""What the service keeps, in memory and in its store."""

from __future__ import annotations

import bisect
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Generic, TypeVar

from launchlink.model.declarations import Declaration
from launchlink.model.phases import Phase
from launchlink.wire.declarations import decode_declaration, encode_declaration
from launchlink.wire.v1 import declaration_pb2, service_pb2, view_pb2
from launchlink.wire.views import decode_word

T = TypeVar("T")


def new_epoch() -> str:
    return secrets.token_hex(8)


@dataclass(frozen=True)
class DeclarationRecord:
    declaration: Declaration
    revision: int

    @classmethod
    def load(cls, stored: bytes, revision: int) -> DeclarationRecord:
        return cls(decode_declaration(declaration_pb2.Declaration.FromString(stored)), revision)

    def stored(self) -> bytes:
        return encode_declaration(self.declaration).SerializeToString()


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

    @classmethod
    def load(cls, full: bytes, epoch: str, sequence: int, changed_at: float) -> EngineRecord:
        view = service_pb2.GetResponse.FromString(full).view
        decode_word(Phase, view.state.phase)
        view.epoch = epoch  # It may have been written before the store was restored.
        return cls.of(view, sequence, changed_at)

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

    @property
    def last_word(self) -> tuple[str, int]:
        """Changes only when the engine itself was heard."""
        return self.view.incarnation, self.sequence

    def is_over(self, since: float) -> bool:
        return self.changed_at < since and not self.phase.live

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

    @property
    def size(self) -> int:
        return sum(len(name) + len(e.full if e else "") for name, e in self.engines.items())

    @classmethod
    def merged(cls, changes: Sequence[Change]) -> Change:
        """Of changes that were decided on one state, and do not overlap."""
        return cls(
            changes[0].revision,
            {key: record for change in changes for key, record in change.declarations.items()},
            {name: engine for change in changes for name, engine in change.engines.items()},
        )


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

    def items(self) -> list[tuple[str, T]]:
        """Safe to call from another thread."""
        return list(self._items.copy().items())

    def names_under(self, prefix: str) -> list[str]:
        """The name itself and all below it, sorted."""
        if not prefix:
            return self._names.copy()
        start, end = (bisect.bisect_left(self._names, prefix + edge) for edge in "/0")  # 0 is next.
        return [prefix] * (prefix in self._items) + self._names[start:end]

    def under(self, prefix: str) -> dict[str, T]:
        return {name: self._items[name] for name in self.names_under(prefix)}
