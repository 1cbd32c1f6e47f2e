"""What the service does by itself: leases, staleness, retention, and watching over its store."""

from __future__ import annotations

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable, Iterable

from launchlink.model.errors import ServiceError, Unavailable
from launchlink.model.names import covers
from launchlink.model.phases import Phase
from launchlink.service.state.mirror import Mirror
from launchlink.service.state.pace import Pace
from launchlink.service.state.records import Change
from launchlink.service.state.registry import Registry
from launchlink.service.state.retention import sweep
from launchlink.service.state.store import Store
from launchlink.service.state.writer import GROUP, Writer
from launchlink.service.telemetry.log import note, note_fault
from launchlink.service.telemetry.metrics import Metrics

_LONGEST_TICK = 0.1
_DOUBT_AFTER = 0.25  # Readers do not wait longer for the store to say that an engine is lost.
_RECOVERY = 1.0  # Once the store writes again, for other replicas to say whom they hear.


class Maintenance:
    """Leases have a loop of their own, so that no slow write holds them up."""

    def __init__(self, store: Store, mirror: Mirror, metrics: Metrics, retention: float) -> None:
        self.mirror = mirror
        self.writer = Writer(store, mirror, metrics)
        self._step = min(mirror.leases.length / 20, _LONGEST_TICK)
        self._store = store
        self._retention = retention
        self._failing: set[object] = set()
        self._failed_at = 0.0
        self._ticked = self._swept = time.monotonic()
        self._losing: asyncio.Task[None] | None = None
        self._pace = Pace()
        self._large: set[tuple[str, str]] = set()
        self._marking = asyncio.Lock()

    async def current(self) -> Registry:
        """With every write that any replica has acknowledged."""
        await self._store.catch_up()
        self.mirror.check_present()
        return self.mirror.registry

    async def mark_stale(self, prefix: str = "") -> None:
        """Apart from the declaration, since a fleet's views do not fit in one transaction.

        Callers take turns, a commit's worth each, so none waits for another's fleet.
        """
        registry = self.mirror.registry
        unjudged = registry.unjudged
        names = [name for name in unjudged if covers(prefix, name)]
        for start in range(0, len(names), GROUP):
            async with self._marking:
                due = {n: unjudged[n] for n in names[start : start + GROUP] if n in unjudged}
                await self.writer.write_each(filter(registry.needs_judging, due), Registry.judge)
                for name, revision in due.items():
                    if unjudged.get(name) == revision:
                        del unjudged[name]
            await asyncio.sleep(0)

    async def run(self, set_health: Callable[[bool], Awaitable[None]]) -> None:
        async def repeat(
            work: Callable[[], Awaitable[None]], every: float, due: asyncio.Event
        ) -> None:
            while True:
                timer = asyncio.get_running_loop().call_later(every, due.set)
                await due.wait()
                timer.cancel()
                due.clear()
                was_healthy = not self._failing
                try:
                    await work()
                    self._failing.discard(work)
                except Exception as error:
                    if not self._failing:
                        note_fault("unhealthy", error)
                    self._failing.add(work)
                    self._failed_at = time.monotonic()
                if was_healthy == bool(self._failing):
                    await set_health(not self._failing)
                    if not self._failing:
                        note("healthy")

        self._ticked = time.monotonic()
        cut = asyncio.Event()  # Other replicas must learn of that at once.
        self.mirror.leases.on_cut = cut.set
        try:
            await asyncio.gather(
                repeat(self._tick, self._step, cut),
                repeat(self._tidy, 5 * self._step, asyncio.Event()),
                self._pace.keep_napping(),
            )
        finally:
            if self._losing:
                self._losing.cancel()

    async def _tick(self) -> None:
        mirror, leases = self.mirror, self.mirror.leases
        callers: set[str] = set()
        try:
            await self._store.catch_up()
            if mirror.absence:
                mirror.absence = ""
                mirror.start_over()
            self._judge_leases()
            callers, cut, leases.callers, leases.cut = leases.callers, leases.cut, set(), set()
            await self._store.claim(callers, {*cut, *mirror.doubted})
        except ServiceError as error:
            leases.callers |= callers & leases.sessions.keys()
            if isinstance(error, Unavailable):
                mirror.leave(str(error))
            raise

    def _judge_leases(self) -> None:
        leases, now = self.mirror.leases, time.monotonic()
        elapsed, self._ticked = now - self._ticked, now
        # A tick is late if the service was frozen, or its store was, and then no engine was heard.
        overdue = leases.tick(min(elapsed, 2 * self._step), self._pace.speed)
        for name in overdue:
            if leases.overdue(name) > _DOUBT_AFTER:
                self.mirror.doubt(name)
        writable = not self._failing and now > self._failed_at + _RECOVERY
        if overdue and writable and not (self._losing and not self._losing.done()):
            self._losing = asyncio.create_task(self._lose_all(overdue))

    async def _lose_all(self, names: Iterable[str]) -> None:
        with contextlib.suppress(ServiceError):  # `_tidy` finds that the store fails.
            await self.writer.write_each(names, self._lose)

    def _lose(self, registry: Registry, name: str) -> Change | None:
        leases = self.mirror.leases
        return (
            registry.end(name, Phase.LOST, leases.why_lost(name)) if leases.overdue(name) else None
        )

    async def _tidy(self) -> None:
        if self.writer.failed:  # Only a write can tell whether that is over.
            await self.writer.write(lambda registry: Change(registry.revision + 1))
        await self.mark_stale()
        if time.monotonic() > self._swept + self.mirror.leases.length:
            self._swept = time.monotonic()
            self._name_large_owners()
            await sweep(self.writer, self.mirror.registry, self._retention)

    def _name_large_owners(self) -> None:
        """Each once. Metrics show no name, so only the log tells who fills the store."""
        accounts = self.mirror.registry.shares.accounts
        large = {(a.name, owner): size for a in accounts for owner, size in a.large().items()}
        for account, owner in large.keys() - self._large:
            note("half-full", account=account, owner=owner, bytes=large[account, owner])
        self._large = set(large)
