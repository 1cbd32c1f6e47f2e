"""What the service keeps, in memory and in its store."""

from __future__ import annotations

import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from launchlink.model.declarations import Declaration
from launchlink.model.phases import Phase
from launchlink.service.limits import weight
from launchlink.wire.declarations import decode_declaration, encode_declaration
from launchlink.wire.remembering import remembering
from launchlink.wire.state import check_word_known, decode_word
from launchlink.wire.v1 import declaration_pb2, service_pb2, view_pb2

_declaration = remembering(decode_declaration)  # A fleet's engines took the same few.


def new_epoch() -> str:
    return secrets.token_hex(8)


@dataclass(frozen=True)
class DeclarationRecord:
    declaration: Declaration
    revision: int

    @classmethod
    def load(cls, stored: bytes, revision: int) -> DeclarationRecord:
        return cls(decode_declaration(declaration_pb2.Declaration.FromString(stored)), revision)

    @cached_property
    def weight(self) -> int:
        return weight(self.declaration)

    def stored(self) -> bytes:
        return encode_declaration(self.declaration).SerializeToString()


@dataclass(frozen=True)
class EngineRecord:
    """A view, serialized once for all of its readers.

    Its bytes are a GetResponse and a WatchResponse alike, since both hold the view as field 1.
    """

    full: bytes
    summary: bytes
    resolution_size: int
    """The resolution is that many bytes at the end of `full`."""
    sequence: int
    changed_at: float

    @classmethod
    def of(
        cls, summary: view_pb2.View, resolution: bytes, sequence: int, changed_at: float
    ) -> EngineRecord:
        head = summary.SerializeToString()
        tail = as_field(view_pb2.View.RESOLUTION_FIELD_NUMBER, resolution) if resolution else b""
        full = as_field(1, head + tail)
        return cls(full, as_field(1, head), len(resolution), sequence, changed_at)

    @classmethod
    def load(cls, full: bytes, epoch: str, sequence: int, changed_at: float) -> EngineRecord:
        view = service_pb2.GetResponse.FromString(full).view
        check_word_known(Phase, view.state.phase)
        view.epoch = epoch  # It may have been written before the store was restored.
        resolution = view.resolution.SerializeToString()
        view.ClearField("resolution")
        return cls.of(view, resolution, sequence, changed_at)

    def frame(self, summary: bool) -> bytes:
        return self.summary if summary else self.full

    def draft(self) -> view_pb2.View:
        """A copy of the summary, to change."""
        return service_pb2.GetResponse.FromString(self.summary).view

    @property
    def resolution(self) -> bytes:
        return self.full[len(self.full) - self.resolution_size :]

    @cached_property
    def view(self) -> view_pb2.View:
        return self.draft()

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
        return tuple(map(_declaration, self.view.declarations))


def as_field(number: int, message: bytes) -> bytes:
    """Protobuf's framing of a message inside another: a tag, then its length as a varint."""
    framing, size = [number << 3 | 2], len(message)
    while size > 127:
        framing.append(size & 127 | 128)
        size >>= 7
    return bytes([*framing, size]) + message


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
