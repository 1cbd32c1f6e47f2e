"""Writes into a view how today's declarations differ from those that its engine took. No I/O."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import islice

from launchlink.model.declarations import Declaration
from launchlink.model.names import MAX_WORD
from launchlink.model.resolution import pending
from launchlink.model.state import State
from launchlink.model.values import Opaque
from launchlink.model.view import Pending
from launchlink.service.state.judging import Judge
from launchlink.service.state.records import EngineRecord
from launchlink.wire.declarations import encode_declaration
from launchlink.wire.records import encoder
from launchlink.wire.state import encode_state
from launchlink.wire.v1 import service_pb2 as pb
from launchlink.wire.v1 import view_pb2

_ABRIDGED = 8
_TOO_LARGE = Opaque("too_large")


def views_for(
    engine: EngineRecord, fields: bytes, today: Sequence[Declaration]
) -> tuple[view_pb2.View, view_pb2.View]:
    """Its summary in the light of `today`, and an abridged one in case that has no room.

    An engine that observes is handed the declarations, and gives their receipts once it is told.
    """
    view, abridged = engine.view(), engine.view()
    if engine.observes:
        receipts = pending(today)
        del view.declarations[:], view.state.receipts[:]
        view.declarations.extend(map(encode_declaration, today))
        view.state.receipts.extend(encode_state(State(receipts=receipts)).receipts)
        set_pending(view, ())
        _abridge(abridged, ((each.feature or each.field, each.source) for each in receipts))
    else:
        changes = Judge(pb.GetResponse.FromString(engine.full(fields)).view).pending(today)
        set_pending(view, changes)
        _abridge(abridged, ((each.field, each.source) for each in changes))
    return view, abridged


def set_pending(view: view_pb2.View, changes: Iterable[Pending]) -> None:
    encode = encoder(Pending, view_pb2.Pending.DESCRIPTOR)
    del view.pending[:]
    view.pending.extend(view_pb2.Pending(**encode(change)) for change in changes)
    view.stale = bool(view.pending)


def _abridge(view: view_pb2.View, changes: Iterable[tuple[str, str]]) -> None:
    """Names a few fields and their sources, without values."""
    first = ((field[:MAX_WORD], source[:MAX_WORD]) for field, source in islice(changes, _ABRIDGED))
    set_pending(view, (Pending(field, _TOO_LARGE, _TOO_LARGE, source) for field, source in first))
