"""The entries of the history. A store writes each in the same transaction as its change.

No entry holds a secret, even if an older release let one into a declaration.
"""

from __future__ import annotations

from enum import Enum
from typing import NamedTuple

from launchlink.model.notices import Notice, NoticeCode
from launchlink.service.state.old_secrets import hide_in_change, hide_in_view
from launchlink.wire.packing import FAST, as_field, pack
from launchlink.wire.state import set_notices
from launchlink.wire.v1 import service_pb2 as pb
from launchlink.wire.v1 import view_pb2

MAX_AGE = 30 * 86400.0
# Packed. A real one takes a fifth of this. With the count below, it keeps the history within etcd's
# default quota.
_MAX_VIEW = 64 << 10


class Kind(Enum):
    """Each has its own count, so that an engine in a crash loop displaces no declaration."""

    DECLARATIONS = "declarations"
    ENGINES = "engines"


MAX_ENTRIES = {Kind.DECLARATIONS: 10_000, Kind.ENGINES: 5000}


class Past(NamedTuple):
    kind: Kind
    revision: int
    name: str
    at: float
    entry: bytes
    """A ListHistoryResponse."""
    view: bytes = b""
    """A packed GetPastResponse."""


def of_declaration(change: pb.DeclarationChange) -> Past:
    hide_in_change(change)
    entry = pb.ListHistoryResponse(declaration_change=change).SerializeToString()
    return Past(
        Kind.DECLARATIONS, change.revision, change.name, change.changed_unix_ms / 1000, entry
    )


def of_engine(summary: view_pb2.View, whole: bytes, at: float) -> Past:
    """`whole` is a GetResponse."""
    if hide_in_view(summary):
        whole = without_secrets(whole)
    entry = entry_of(summary, at).SerializeToString()
    if len(packed := pack(whole, FAST)) > _MAX_VIEW:
        text = "it was too large for the history to keep its fields"
        set_notices(summary.state, Notice(text, NoticeCode.TOO_LARGE))
        if summary.ByteSize() > _MAX_VIEW:
            summary.ClearField("declarations")
            summary.state.ClearField("receipts")
            summary.state.ClearField("launch_declaration")
        packed = pack(as_field(1, summary.SerializeToString()), FAST)
    return Past(Kind.ENGINES, summary.revision, summary.name, at, entry, packed)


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
        kind=view.state.kind,
        version=view.state.version,
    )
    return pb.ListHistoryResponse(past_engine=past)
