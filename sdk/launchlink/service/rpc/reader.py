"""What readers are sent of each engine."""

from __future__ import annotations

import asyncio
import functools
from collections.abc import AsyncIterator, Iterable, Sequence

from launchlink.service.rpc.interceptor import Reply, Send
from launchlink.service.state.fanout import Watcher
from launchlink.service.state.mirror import Mirror
from launchlink.service.state.records import EngineRecord
from launchlink.service.state.store import Store, in_batches
from launchlink.wire.v1 import service_pb2 as pb
from launchlink.wire.v1 import view_pb2

# Seconds of an engine's lease after which a get or a listing stops waiting to hear it. It is longer
# than a broken session's lease, so such an engine is heard or lost by then.
_PATIENCE = 1.8
# Leases run slowly under load. Unless engines are queuing to come back, that holds up no reader for
# longer than this.
_LONGEST_IN_VAIN = 4.0
_POLL = 0.02

# Fields from the store, each with the record that they belong to.
_Read = dict[str, tuple[EngineRecord, bytes]]


class Reader:
    def __init__(self, mirror: Mirror, store: Store) -> None:
        self._mirror = mirror
        self._store = store
        # All watchers of a change share one copy of it.
        self._full = functools.lru_cache(32)(EngineRecord.full)

    async def settled(self, names: Sequence[str], summary: bool) -> AsyncIterator[bytes]:
        """For a get or a listing. An engine that stays unheard for a moment is shown as lost."""
        async for name, read in self._in_batches(names, summary):
            while self._is_too_early(name) or self._lacks_fields(name, summary, read):
                await self.await_word([name])
                read |= await self._read_fields([name], summary)
            if frame := self._frame(name, summary, read):
                yield frame

    async def follow(
        self, watcher: Watcher, names: Sequence[str], summary: bool, synced: Reply, send: Send
    ) -> None:
        """For a watch. An unheard engine is left out, and holds up `synced` meanwhile."""
        async for name, read in self._in_batches(names, summary):
            watcher.check()
            await self._send_one(watcher, name, summary, read, send)
        if behind := set(watcher.withheld):
            await send(pb.WatchResponse())  # It only tells that the service is there.
        while behind:
            await self._send_one(watcher, name := await watcher.next(), summary, {}, send)
            behind -= {name} - watcher.withheld
        await send(synced)
        while True:
            await self._send_one(watcher, await watcher.next(), summary, {}, send)

    async def whole(self, names: Sequence[str]) -> AsyncIterator[view_pb2.View]:
        """For the service's own use. It waits for no engine, and lets other calls in between."""
        async for name, read in self._in_batches(names, False):
            while self._lacks_fields(name, False, read):
                read |= await self._read_fields([name], False)
            if frame := self._frame(name, False, read):
                yield pb.GetResponse.FromString(frame).view
            await asyncio.sleep(0)

    async def await_word(self, names: Iterable[str]) -> None:
        """Waits a moment for engines that have not called since their session broke."""
        for name in self._mirror.leases.unheard.keys() & names:
            while self._is_too_early(name):
                self._mirror.check_present()
                await asyncio.sleep(_POLL)

    async def _send_one(
        self, watcher: Watcher, name: str, summary: bool, read: _Read, send: Send
    ) -> None:
        while self._lacks_fields(name, summary, read):
            read = await self._read_fields([name], summary)
        if self._mirror.is_withheld(name):
            self._mirror.fanout.withhold(watcher, name)
        else:
            watcher.withheld.discard(name)
            await send(self._frame(name, summary, read) or pb.WatchResponse(removed=name))

    def _frame(self, name: str, summary: bool, read: _Read) -> bytes | None:
        mirror = self._mirror
        if not (engine := mirror.doubted.get(name) or mirror.registry.engines.get(name)):
            return None
        if mirror.is_withheld(name):
            engine = engine.as_lost(mirror.leases.why_lost(name))
        if summary:
            return engine.summary
        fields = mirror.registry.fields.get(name)
        return self._full(engine, read[name][1] if fields is None else fields)

    def _is_too_early(self, name: str) -> bool:
        leases = self._mirror.leases
        return (
            self._mirror.is_withheld(name)
            and leases.silence(name) < _PATIENCE
            and leases.awaited_in_vain(name) < _LONGEST_IN_VAIN
        )

    def _lacks_fields(self, name: str, summary: bool, read: _Read) -> bool:
        registry = self._mirror.registry
        if summary or name in registry.fields or not (engine := registry.engines.get(name)):
            return False
        return name not in read or read[name][0] is not engine

    async def _in_batches(
        self, names: Sequence[str], summary: bool
    ) -> AsyncIterator[tuple[str, _Read]]:
        records = zip(names, map(self._mirror.registry.engines.get, names), strict=True)
        for some in in_batches((name, e.fields_size if e else 0) for name, e in records):
            read = await self._read_fields(some, summary)
            for name in some:
                yield name, read

    async def _read_fields(self, names: Iterable[str], summary: bool) -> _Read:
        """Those that are needed, and are not in memory."""
        registry = self._mirror.registry
        needed = (name for name in names if self._lacks_fields(name, summary, {}))
        records = {name: engine for name in needed if (engine := registry.engines.get(name))}
        read = await self._store.read_fields(list(records)) if records else {}
        for name, engine in records.items():
            if engine.phase.live and registry.engines.get(name) is engine:
                registry.fields[name] = read.get(name, b"")
        return {name: (engine, read.get(name, b"")) for name, engine in records.items()}
