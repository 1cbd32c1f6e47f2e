"""What the service keeps, in memory and in its store."""

from __future__ import annotations

import secrets
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from launchlink.model.declarations import Declaration
from launchlink.model.phases import Phase
from launchlink.model.values import Untyped, Value, walk
from launchlink.service.state.history import Past, Place
from launchlink.service.state.limits import readable_view, weight
from launchlink.service.state.old_secrets import note_harmless
from launchlink.service.state.seals import Digest
from launchlink.wire.declarations import decode_declaration, encode_declaration
from launchlink.wire.decode_cache import decode_cache
from launchlink.wire.packing import SMALL, as_field, pack, unpack
from launchlink.wire.state import check_word_known, decode_word
from launchlink.wire.v1 import declaration_pb2, service_pb2, view_pb2
from launchlink.wire.v1.store_pb2 import Charge

_declaration = decode_cache(decode_declaration)  # A fleet's engines took the same few.


def new_epoch() -> str:
    return secrets.token_hex(8)


@dataclass(frozen=True)
class DeclarationRecord:
    declaration: Declaration
    revision: int
    owner: str = ""

    @classmethod
    def load(cls, stored: bytes, revision: int) -> DeclarationRecord:
        message = declaration_pb2.Declaration.FromString(stored)
        if owner := Charge.FromString(stored).owner:  # Then a replica has searched it for secrets.
            note_harmless(message)
        return cls(decode_declaration(message), revision, owner)

    @cached_property
    def weight(self) -> int:
        return weight(self.declaration)

    @cached_property
    def digest(self) -> Digest:
        return Digest.of([encode_declaration(self.declaration)])

    @cached_property
    def size(self) -> int:
        """In memory, where a list of small values takes many times what it takes in the store."""
        held = self.declaration
        values = (part for value in held.fields.values() for part in walk(_parsed(value)))
        return sum(map(sys.getsizeof, (held.spelling, held.fields, *held.fields, *values)))

    def stored(self) -> bytes:
        message = encode_declaration(self.declaration)
        return message.SerializeToString() + Charge(owner=self.owner).SerializeToString()


def _parsed(value: Value) -> Value:
    return [value.text, value.parsed] if isinstance(value, Untyped) else value


@dataclass(frozen=True, slots=True)
class EngineRecord:
    """An engine's view without its fields, which are large, change rarely, and are kept apart."""

    summary: bytes
    """A GetResponse and a WatchResponse alike, since both hold the view as field 1."""
    changes: bytes
    """Packed: its history, and the fields that have changed since they were stored."""
    sequence: int
    changed_at: float
    owner: str
    fields_size: int
    harmless: bool
    """Whether it is known to have taken no secret that an older release let in."""
    # From the summary, which would take kilobytes if it were kept parsed.
    phase: Phase
    incarnation: str
    kind: str
    version: str
    stale: bool
    detached: bool
    observes: bool
    seal: Digest

    @classmethod
    def of(
        cls,
        view: view_pb2.View,
        changes: bytes,
        sequence: int,
        changed_at: float,
        owner: str,
        fields_size: int,
        harmless: bool,
        seal: Digest | None = None,
    ) -> EngineRecord:
        """Give the `seal` if the view's declarations are those of an earlier record."""
        return cls(
            as_field(1, view.SerializeToString()),
            changes,
            sequence,
            changed_at,
            owner,
            fields_size,
            harmless,
            phase=decode_word(Phase, view.state.phase),
            incarnation=view.incarnation,
            kind=view.state.kind,
            version=view.state.version,
            stale=view.stale,
            detached=view.state.detached,
            observes=view.state.mode == "observe",
            seal=seal or Digest.of(view.declarations),
        )

    @classmethod
    def load(
        cls, stored: bytes, changes: bytes, epoch: str, sequence: int, changed_at: float
    ) -> EngineRecord:
        view, charge = readable_view(stored), Charge.FromString(stored)
        check_word_known(Phase, view.state.phase)
        view.epoch = epoch  # It may have been written in an earlier one.
        return cls.of(
            view, changes, sequence, changed_at, charge.owner, charge.bytes_apart, charge.harmless
        )

    def stored(self) -> bytes:
        charge = Charge(owner=self.owner, bytes_apart=self.fields_size, harmless=self.harmless)
        return self.summary + charge.SerializeToString()

    @property
    def size(self) -> int:
        return len(self.summary) + len(self.changes) + self.fields_size

    def showing(self, view: view_pb2.View, changed_at: float) -> EngineRecord:
        """The same report, with another summary."""
        return self.of(
            view,
            self.changes,
            self.sequence,
            changed_at,
            self.owner,
            self.fields_size,
            self.harmless,
        )

    def view(self) -> view_pb2.View:
        """A copy of the summary."""
        return service_pb2.GetResponse.FromString(self.summary).view

    def as_lost(self, reason: str) -> EngineRecord:
        view = self.view()
        view.state.phase, view.state.reason = view_pb2.PHASE_LOST, reason
        return self.showing(view, self.changed_at)

    def full(self, fields: bytes) -> bytes:
        """The summary with the resolution. Protobuf merges messages that are joined."""
        resolution = unpack(fields) + unpack(self.changes)
        within = as_field(view_pb2.View.RESOLUTION_FIELD_NUMBER, resolution)
        return self.summary + as_field(1, within) if resolution else self.summary

    @property
    def acknowledged(self) -> int:
        """The last report that it need not send again. One that was found lost must repeat it."""
        return self.sequence if self.phase.live else 0

    @property
    def holds_name(self) -> bool:
        return self.phase.live and not self.detached

    def is_over(self, since: float) -> bool:
        return self.changed_at < since and not self.phase.live


def sealed_in(view: view_pb2.View) -> tuple[Declaration, ...]:
    return tuple(map(_declaration, view.declarations))


def split_format_1(full: bytes) -> tuple[bytes, bytes]:
    """The summary and the packed fields, of a view as store format 1 kept it: in one piece."""
    response = service_pb2.GetResponse.FromString(full)
    fields = pack(response.view.resolution.SerializeToString(), SMALL)
    response.view.ClearField("resolution")
    return response.SerializeToString(), fields


@dataclass(frozen=True)
class Change:
    """One atomic step of the store. None removes a record."""

    revision: int
    declarations: Mapping[tuple[str, str], DeclarationRecord | None] = field(default_factory=dict)
    """By name and source."""
    engines: Mapping[str, EngineRecord | None] = field(default_factory=dict)
    fields: Mapping[str, bytes] = field(default_factory=dict)
    """Packed, for those of the engines whose fields are new. Empty bytes remove them."""
    history: Mapping[Place, Past | None] = field(default_factory=dict)

    @property
    def size(self) -> int:
        views = (len(n) + len(e.summary) + len(e.changes) for n, e in self.engines.items() if e)
        past = (each.size for each in self.history.values() if each)
        return sum(views) + sum(map(len, self.fields.values())) + sum(past)

    @property
    def keys(self) -> int:
        """How many of etcd's it writes or deletes, at most."""
        gone = sum(engine is None for engine in self.engines.values())
        return len(self.engines) + gone + len(self.fields) + 2 * len(self.history)

    @classmethod
    def merged(cls, changes: Sequence[Change]) -> Change:
        """Of changes that were decided on one state, and do not overlap."""
        return cls(
            changes[0].revision,
            {key: record for change in changes for key, record in change.declarations.items()},
            {name: engine for change in changes for name, engine in change.engines.items()},
            {name: packed for change in changes for name, packed in change.fields.items()},
            {place: past for change in changes for place, past in change.history.items()},
        )
