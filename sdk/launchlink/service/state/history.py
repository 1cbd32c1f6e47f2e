"""The history. A store writes each entry in the same transaction as its change.

The entries stay in the store. A replica holds only an index of them, so that reading one name's
history costs nothing for the others'. No entry holds a secret, even if an older release let one
into a declaration.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from enum import Enum
from typing import NamedTuple

from launchlink.model.names import MAX_WORD
from launchlink.model.notices import Notice, NoticeCode
from launchlink.service.state.name_map import NameMap
from launchlink.service.state.old_secrets import hide_in_change, hide_in_view
from launchlink.wire.packing import FAST, as_field, pack
from launchlink.wire.state import set_notices
from launchlink.wire.v1 import service_pb2 as pb
from launchlink.wire.v1 import view_pb2
from launchlink.wire.v1.store_pb2 import Charge

MAX_AGE = 30 * 86400.0
# Of one owner at one name, so that a crash loop leaves room for the past of its other engines.
MAX_INCARNATIONS = 1000
# Packed. A real one takes a quarter of this. It must fit in one of etcd's transactions together
# with the largest view of the engine that takes its place.
_MAX_VIEW = 64 << 10


class Kind(Enum):
    DECLARATIONS = "declarations"
    ENGINES = "engines"


class Place(NamedTuple):
    kind: Kind
    revision: int
    name: str


class Past(NamedTuple):
    at: float
    owner: str
    size: int
    # The index leaves these two out.
    entry: bytes = b""
    """A ListHistoryResponse, and then its Charge."""
    view: bytes = b""
    """A packed GetPastResponse."""

    @classmethod
    def of(cls, entry: pb.ListHistoryResponse, view: bytes, at: float, owner: str) -> Past:
        charge = Charge(owner=owner, bytes_apart=len(view))
        stored = entry.SerializeToString() + charge.SerializeToString()
        return cls(at, owner, len(stored) + len(view), stored, view)

    @classmethod
    def indexed(cls, stored: bytes, at: float) -> Past:
        charge = Charge.FromString(stored)
        return cls(at, charge.owner, len(stored) + charge.bytes_apart)


class Index:
    def __init__(self) -> None:
        self._by_name: NameMap[dict[Place, Past]] = NameMap()

    def apply(self, changed: Mapping[Place, Past | None]) -> None:
        for place, past in changed.items():
            entries = self._by_name.get(place.name) or {}
            entries.pop(place, None)
            if past:
                entries[place] = Past(past.at, past.owner, past.size)
            self._by_name.put(place.name, entries or None)

    def names_under(self, prefix: str) -> list[str]:
        return self._by_name.names_under(prefix)

    def at(self, kind: Kind, names: Iterable[str]) -> list[tuple[Place, Past]]:
        """Oldest first."""
        entries = (entry for name in names for entry in (self._by_name.get(name) or {}).items())
        of_kind = (entry for entry in entries if entry[0].kind is kind)
        return sorted(of_kind, key=lambda entry: entry[0][1:])

    def outdated(self, now: float) -> list[Place]:
        found: list[Place] = []
        for name, entries in self._by_name.items():
            found += (place for place, past in entries.items() if past.at < now - MAX_AGE)
            if len(entries) > MAX_INCARNATIONS:
                later: Counter[str] = Counter()
                for place, past in reversed(self.at(Kind.ENGINES, [name])):
                    later[past.owner] += 1
                    if past.owner and later[past.owner] > MAX_INCARNATIONS:
                        found.append(place)
        return found


def of_declaration(change: pb.DeclarationChange, owner: str) -> dict[Place, Past]:
    hide_in_change(change)
    entry, at = pb.ListHistoryResponse(declaration_change=change), change.changed_unix_ms / 1000
    return {Place(Kind.DECLARATIONS, change.revision, change.name): Past.of(entry, b"", at, owner)}


def of_engine(
    summary: view_pb2.View, whole: bytes, at: float, owner: str, until: int
) -> dict[Place, Past]:
    """Of a view with no secret. `whole` is a GetResponse. At `until` it lost its name."""
    entry = entry_of(summary, at)
    entry.past_engine.until_revision = until
    if len(packed := pack(whole, FAST)) > _MAX_VIEW:
        if summary.ByteSize() > _MAX_VIEW:
            summary = _outline(summary, entry.past_engine)
        text = "it was too large for the history to keep its fields"
        set_notices(summary.state, Notice(text, NoticeCode.TOO_LARGE))
        packed = pack(as_field(1, summary.SerializeToString()), FAST)
    return {Place(Kind.ENGINES, summary.revision, summary.name): Past.of(entry, packed, at, owner)}


def _outline(view: view_pb2.View, past: pb.PastEngine) -> view_pb2.View:
    """Only what cannot be large."""
    return view_pb2.View(
        name=view.name,
        incarnation=view.incarnation,
        epoch=view.epoch,
        revision=view.revision,
        attached_revision=view.attached_revision,
        attached_unix_ms=view.attached_unix_ms,
        updated_unix_ms=view.updated_unix_ms,
        launch_id=view.launch_id,
        state=view_pb2.EngineState(
            phase=past.phase, reason=past.reason, kind=past.kind, version=past.version
        ),
    )


def without_secrets(whole: bytes) -> bytes:
    """Of a GetResponse or a GetPastResponse."""
    response = pb.GetPastResponse.FromString(whole)
    return response.SerializeToString() if hide_in_view(response.view) else whole


def entry_of(view: view_pb2.View, at: float) -> pb.ListHistoryResponse:
    past = pb.PastEngine(
        name=view.name,
        revision=view.revision,
        changed_unix_ms=round(at * 1000),
        incarnation=view.incarnation,
        attached_revision=view.attached_revision,
        phase=view.state.phase,
        reason=view.state.reason,
        kind=view.state.kind[:MAX_WORD],
        version=view.state.version[:MAX_WORD],
    )
    return pb.ListHistoryResponse(past_engine=past)
