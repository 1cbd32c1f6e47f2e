"""The RPCs that read the history."""

from __future__ import annotations

from launchlink.model.errors import NotFound
from launchlink.model.names import covers
from launchlink.model.secrets import Redactor
from launchlink.service.rpc.interceptor import Reply, Send
from launchlink.service.rpc.reader import Reader
from launchlink.service.security.access import Grant
from launchlink.service.state.history import Kind, entry_of, without_secrets
from launchlink.service.state.maintenance import Maintenance
from launchlink.service.state.old_secrets import hide_in_change, hide_in_reason, hide_in_view
from launchlink.service.state.store import Store
from launchlink.wire.packing import unpack
from launchlink.wire.v1 import service_pb2 as pb


class PastHandlers:
    def __init__(self, maintenance: Maintenance, reader: Reader, store: Store) -> None:
        self._current = maintenance.current
        self._mirror = maintenance.mirror
        self._reader = reader
        self._store = store

    async def list_history(self, request: pb.ListHistoryRequest, grant: Grant, send: Send) -> None:
        prefix = grant.check_prefix(request.name)
        # An engine that has ended goes into the store's history only when its name is taken again.
        listed = (await self._current()).engines.under(prefix).items()
        ended = {name: e for name, e in listed if not e.phase.live and grant.covers(name)}
        scrubbed = self._mirror.scrubbed_epoch == self._mirror.registry.epoch
        async for name, entry in self._store.read_history(Kind.DECLARATIONS):
            if grant.covers(name) and (covers(prefix, name) or covers(name, prefix)):
                await send(entry if scrubbed else _hidden(entry))
        async for name, entry in self._store.read_history(Kind.ENGINES):
            if grant.covers(name) and covers(prefix, name):
                await send(entry if scrubbed else _hidden(entry))
                if name in ended and ended[name].incarnation == _past(entry).incarnation:
                    del ended[name]
        for engine in ended.values():
            hide_in_view(view := engine.view())
            await send(entry_of(view, engine.changed_at))

    async def get_past(self, request: pb.GetPastRequest, grant: Grant) -> Reply:
        name, wanted = grant.check_name(request.name), request.revision
        missing = NotFound(f"{name}@{wanted}")
        if wanted > (await self._current()).revision:
            raise missing
        async for frame in self._reader.settled([name], False):
            if pb.GetResponse.FromString(frame).view.attached_revision <= wanted:
                return without_secrets(frame)
        revision = 0
        async for each, entry in self._store.read_history(Kind.ENGINES):
            if each == name and (past := _past(entry)).attached_revision <= wanted:
                revision = past.revision
        if not (packed := await self._store.read_past_view(name, revision)):
            raise missing
        return without_secrets(unpack(packed))


def _hidden(entry: bytes) -> pb.ListHistoryResponse:
    """For an entry that an older release may have stored."""
    response = pb.ListHistoryResponse.FromString(entry)
    hide_in_change(response.declaration_change)
    hide_in_reason(response.past_engine, Redactor())
    return response


def _past(entry: bytes) -> pb.PastEngine:
    return pb.ListHistoryResponse.FromString(entry).past_engine
