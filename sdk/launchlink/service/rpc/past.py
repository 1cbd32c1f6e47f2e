"""The RPCs that read the history."""

from __future__ import annotations

from launchlink.model.errors import NotFound
from launchlink.model.names import covers
from launchlink.service.rpc.interceptor import Reply, Send
from launchlink.service.rpc.reader import Reader
from launchlink.service.security.access import Grant
from launchlink.service.state.history import Kind, entry_of
from launchlink.service.state.maintenance import Maintenance
from launchlink.service.stores import Store
from launchlink.wire.packing import unpack
from launchlink.wire.v1 import service_pb2 as pb


class PastHandlers:
    def __init__(self, maintenance: Maintenance, reader: Reader, store: Store) -> None:
        self._current = maintenance.current
        self._reader = reader
        self._store = store

    async def list_history(self, request: pb.ListHistoryRequest, grant: Grant, send: Send) -> None:
        prefix = grant.check_prefix(request.name)
        # An engine that has ended goes into the store's history only when its name is taken again.
        listed = (await self._current()).engines.under(prefix).items()
        ended = {name: e for name, e in listed if not e.phase.live and grant.covers(name)}
        async for name, entry in self._store.read_history(Kind.DECLARATIONS):
            if grant.covers(name) and (covers(prefix, name) or covers(name, prefix)):
                await send(entry)
        async for name, entry in self._store.read_history(Kind.ENGINES):
            if grant.covers(name) and covers(prefix, name):
                await send(entry)
                if name in ended and ended[name].incarnation == _past(entry).incarnation:
                    del ended[name]
        for engine in ended.values():
            await send(entry_of(engine.view(), engine.changed_at))

    async def get_past(self, request: pb.GetPastRequest, grant: Grant) -> Reply:
        name, wanted = grant.check_name(request.name), request.revision
        missing = NotFound(f"{name}@{wanted}")
        if wanted > (await self._current()).revision:
            raise missing
        async for frame in self._reader.settled([name], False):
            if pb.GetResponse.FromString(frame).view.attached_revision <= wanted:
                return frame
        revision = 0
        async for each, entry in self._store.read_history(Kind.ENGINES):
            if each == name and (past := _past(entry)).attached_revision <= wanted:
                revision = past.revision
        if not (packed := await self._store.read_past_view(name, revision)):
            raise missing
        return unpack(packed)


def _past(entry: bytes) -> pb.PastEngine:
    return pb.ListHistoryResponse.FromString(entry).past_engine
