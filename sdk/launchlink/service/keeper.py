"""What the service does by itself: leases, staleness, retention, and watching over its store."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable
from functools import partial

from launchlink.model.errors import Unavailable
from launchlink.model.phases import Phase
from launchlink.service.journal import note, note_fault
from launchlink.service.metrics import Metrics
from launchlink.service.mirror import Mirror
from launchlink.service.records import Change
from launchlink.service.registry import Registry
from launchlink.service.stores import Store
from launchlink.service.writer import Writer

_LONGEST_TICK = 0.5  # Other replicas take this one for dead after a few.
_DETACHED_LEASE = 24 * 3600.0
_STOPPING = "the service is stopping"


class Keeper:
    def __init__(
        self, store: Store, mirror: Mirror, metrics: Metrics, lease: float, retention: float
    ) -> None:
        self.mirror = mirror
        self.writer = Writer(store, mirror, metrics)
        self.lease = lease
        self._step = min(lease / 20, _LONGEST_TICK)
        self._store = store
        self._retention = retention
        self._absence = ""  # Why callers should go to another replica.
        self._swept = time.monotonic()

    def check_present(self) -> None:
        if self._absence:
            raise Unavailable(self._absence)

    def leave(self, why: str = _STOPPING) -> None:
        self._absence = why
        self.mirror.fanout.end(Unavailable(why))

    async def current(self) -> Registry:
        """With every write that any replica has acknowledged."""
        await self._store.catch_up()
        self.check_present()
        return self.mirror.registry

    async def mark_stale(self) -> None:
        """Apart from the declaration, since a fleet's views do not fit in one transaction."""
        await self._for_each(self.mirror.registry.misjudged, Registry.judge)

    async def run(self, set_health: Callable[[bool], Awaitable[None]]) -> None:
        healthy = True
        while True:
            await asyncio.sleep(self._step)
            was_healthy = healthy
            try:
                await self._tick(was_healthy)
                healthy = True
            except Exception as error:
                if isinstance(error, Unavailable):
                    self.leave(str(error))
                if healthy:
                    note_fault("unhealthy", error)
                healthy = False
            if healthy != was_healthy:
                await set_health(healthy)

    async def _tick(self, was_healthy: bool) -> None:
        await self._store.catch_up()
        self._absence = ""
        await self._store.claim(self.mirror.leases.callers())
        if self.writer.failed:  # Only a write can tell whether that is over.
            await self.writer.write(lambda registry: Change(registry.revision + 1))
        if not was_healthy:  # It is the service that was away.
            self.mirror.leases.grant_all()
        silent = self.mirror.leases.tick(self._step, self.lease)
        await self._for_each(filter(self._is_lost, silent), self._lose)
        await self.mark_stale()
        await self._sweep()
        if not was_healthy:
            note("healthy")

    def _is_lost(self, name: str) -> bool:
        engine, silence = self.mirror.registry.engines.get(name), self.mirror.leases.silence(name)
        return silence > (self.lease if engine and engine.holds_name else _DETACHED_LEASE)

    def _lose(self, registry: Registry, name: str) -> Change | None:
        return registry.end(name, Phase.LOST, "its lease ran out") if self._is_lost(name) else None

    async def _sweep(self) -> None:
        if time.monotonic() > self._swept + self.lease:
            self._swept, before = time.monotonic(), time.time() - self._retention
            old = (n for n, e in self.mirror.registry.engines.items() if e.is_over(before))
            await self._for_each(old, lambda registry, name: registry.forget(name, before))

    async def _for_each(self, names: Iterable[str], decide: Callable[..., Change | None]) -> None:
        await asyncio.gather(*[self.writer.write(partial(decide, name=n), n) for n in names])
