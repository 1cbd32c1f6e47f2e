"""The RPCs that read the history."""

from __future__ import annotations

from launchlink.model.errors import NotFound
from launchlink.model.names import lineage
from launchlink.model.secrets import Redactor
from launchlink.service.rpc.interceptor import Reply, Send
from launchlink.service.rpc.reader import Reader
from launchlink.service.security.access import Grant
from launchlink.service.state.history import Kind, entry_of, without_secrets
from launchlink.service.state.maintenance import Maintenance
from launchlink.service.state.old_secrets import hide_in_change, hide_in_reason, hide_in_view
from launchlink.service.state.store import Store, read_history
from launchlink.wire.packing import unpack
from launchlink.wire.v1 import service_pb2 as pb


class PastHandlers:
    def __init__(self, maintenance: Maintenance, reader: Reader, store: Store) -> None:
        self._current = maintenance.current
        self._mirror = maintenance.mirror
        self._reader = reader
        self._store = store

    async def list_history(self, request: pb.ListHistoryRequest, grant: Grant, send: Send) -> None:
        prefix, registry = grant.check_prefix(request.name), await self._current()
        # An engine that has ended goes into the store's history only when its name is taken again.
        listed = registry.engines.under(prefix).items()
        ended = {name: e for name, e in listed if not e.phase.live and grant.covers(name)}
        below = list(filter(grant.covers, registry.history.names_under(prefix)))
        above = filter(grant.covers, lineage(prefix)[:-1])
        wanted = (
            *registry.history.at(Kind.DECLARATIONS, [*above, *below]),
            *registry.history.at(Kind.ENGINES, below),
        )
        scrubbed = self._mirror.scrubbed_epoch == registry.epoch
        async for entry in read_history(self._store, wanted):
            await send(entry if scrubbed else _hidden(entry))
        for engine in ended.values():
            view = engine.view()
            if not engine.harmless:
                hide_in_view(view)
            await send(entry_of(view, engine.changed_at))

    async def get_past(self, request: pb.GetPastRequest, grant: Grant) -> Reply:
        name, wanted = grant.check_name(request.name), request.revision
        missing = NotFound(f"{name}@{wanted}")
        if wanted > (await self._current()).revision:
            raise missing
        async for frame in self._reader.settled([name], False):
            if (view := pb.GetResponse.FromString(frame).view).attached_revision <= wanted:
                engine = self._mirror.registry.engines.get(name)
                harmless = engine and engine.harmless and engine.incarnation == view.incarnation
                return frame if harmless else without_secrets(frame)
        kept = self._mirror.registry.history.at(Kind.ENGINES, [name])
        hidden = {place.revision for place, past in kept if past.owner}  # When they were written.
        async for entry in read_history(self._store, reversed(kept)):
            if (past := entry.past_engine).attached_revision <= wanted:
                # A later one, of another owner, may have been dropped.
                gone = 0 < past.until_revision <= wanted
                if not gone and (packed := await self._store.read_past_view(name, past.revision)):
                    whole = unpack(packed)
                    return whole if past.revision in hidden else without_secrets(whole)
                break
        raise missing


def _hidden(entry: pb.ListHistoryResponse) -> pb.ListHistoryResponse:
    """For an entry that an older release may have stored."""
    hide_in_change(entry.declaration_change)
    hide_in_reason(entry.past_engine, Redactor())
    return entry
