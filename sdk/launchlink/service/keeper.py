"""Makes changes one at a time: decided, stored, applied, announced. Also keeps the leases."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Callable

from launchlink.model.errors import ServiceError
from launchlink.model.phases import Phase
from launchlink.service.fanout import Fanout
from launchlink.service.records import Change
from launchlink.service.registry import Registry
from launchlink.service.store import Store

log = logging.getLogger("launchlink.service")

_TICKS_IN_A_LEASE = 20
_DETACHED_LEASE = 24 * 3600.0


class Keeper:
    def __init__(self, store: Store, lease: float, retention: float) -> None:
        self.registry = Registry(store.epoch)
        self.fanout = Fanout()
        self.lease = lease
        self._retention = retention
        self._store = store
        self._writing = asyncio.Lock()
        # Leases run in ticks, not by the clock: a service that was frozen loses no engine for it.
        self._tick = 0
        self._heard: dict[str, int] = {}
        self._apply(store.load())

    async def write(self, decide: Callable[[], Change | None]) -> bool:
        """Whether there was something to change."""
        # A caller that hangs up must not leave a change stored but not applied.
        return await asyncio.shield(self._write(decide))

    async def _write(self, decide: Callable[[], Change | None]) -> bool:
        async with self._writing:
            if change := decide():
                await asyncio.to_thread(self._store.commit, change)
                self._apply(change)
            return change is not None

    def _apply(self, change: Change) -> None:
        self.registry.apply(change)
        for name, engine in change.engines.items():
            if engine and engine.phase.live:
                self._heard.setdefault(name, self._tick)
            else:
                self._heard.pop(name, None)
            self.fanout.notify(name)

    def renew(self, name: str) -> None:
        if name in self._heard:
            self._heard[name] = self._tick

    async def keep_time(self) -> None:
        while True:
            await asyncio.sleep(self.lease / _TICKS_IN_A_LEASE)
            self._tick += 1
            try:
                await self.write(self._expire)
                if self._tick % _TICKS_IN_A_LEASE == 0:
                    await self.write(lambda: self.registry.forget(time.time() - self._retention))
            except ServiceError as error:
                log.error("%s", error)

    def _expire(self) -> Change | None:
        leases = {n: (self._tick - heard) / _TICKS_IN_A_LEASE for n, heard in self._heard.items()}
        overdue = [
            engine
            for name, silent in leases.items()
            if silent > 1
            and (engine := self.registry.engines.get(name))
            and (engine.holds_name or silent * self.lease > _DETACHED_LEASE)
        ]
        return self.registry.end(overdue, Phase.LOST, "its lease ran out")

    async def finish(self) -> None:
        """Waits for the writes that are under way."""
        await self.write(lambda: None)
