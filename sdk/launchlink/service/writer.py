"""Decides changes in order, and commits them in groups."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from launchlink.model.errors import ServiceError, Unavailable
from launchlink.service.metrics import Metrics
from launchlink.service.mirror import Mirror
from launchlink.service.records import Change
from launchlink.service.registry import Registry
from launchlink.service.stores import Store
from launchlink.wire.rpc import MAX_VIEW

Decide = Callable[[Registry], Change | None]

# One transaction of etcd's takes 128 operations by default, and dropping an engine takes two.
_GROUP = 63


@dataclass(frozen=True)
class _Write:
    decide: Decide
    engine: str | None
    done: asyncio.Future[bool]


_Outcomes = list[tuple[_Write, bool | Exception]]


class Writer:
    """Changes of different engines do not depend on each other, so they share a commit."""

    def __init__(self, store: Store, mirror: Mirror, metrics: Metrics) -> None:
        self.failed = False
        """Whether the store refused the last change."""
        self._store = store
        self._mirror = mirror
        self._metrics = metrics
        self._queue: deque[_Write] = deque()
        self._draining: asyncio.Task[None] | None = None

    def write(self, decide: Decide, engine: str | None = None) -> asyncio.Future[bool]:
        """Whether there was something to change. Name the `engine` if nothing else can change.

        `decide` may be asked again, if another replica wrote first.
        """
        done: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        self._queue.append(_Write(decide, engine, done))
        if not self._draining or self._draining.done():
            self._draining = asyncio.create_task(self._drain())
        return done

    async def finish(self) -> None:
        if self._draining:
            await self._draining

    async def _drain(self) -> None:
        while self._queue:
            change, outcomes = self._decide_group()
            try:
                if outcomes and not await self._commit(change):
                    self._queue.extendleft(write for write, _ in reversed(outcomes))
                    continue
            except Exception as error:
                outcomes = [(write, error) for write, _ in outcomes]
                while self._queue and isinstance(error, Unavailable):  # Each would wait as long.
                    outcomes.append((self._queue.popleft(), error))
            for write, outcome in outcomes:
                if write.done.cancelled():
                    continue
                if isinstance(outcome, Exception):
                    write.done.set_exception(outcome)
                else:
                    write.done.set_result(outcome)

    def _decide_group(self) -> tuple[Change | None, _Outcomes]:
        """Refusals too are only final once the store has found the mirror current."""
        changes: list[Change] = []
        outcomes: dict[str | None, tuple[_Write, bool | Exception]] = {}
        size = 0
        while self._queue and len(outcomes) < _GROUP and None not in outcomes:
            write = self._queue[0]
            if write.done.cancelled():
                self._queue.popleft()
                continue
            if outcomes and (write.engine is None or write.engine in outcomes):
                break
            try:
                change = write.decide(self._mirror.registry)
            except Exception as error:
                outcomes[write.engine] = write, error
            else:
                if change:
                    size += change.size
                    if changes and size > MAX_VIEW:
                        break
                    changes.append(change)
                outcomes[write.engine] = write, change is not None
            self._queue.popleft()
        return Change.merged(changes) if changes else None, list(outcomes.values())

    async def _commit(self, change: Change | None) -> bool:
        if not change:
            return await self._store.commit(None)
        try:
            with self._metrics.commits.time():
                committed = await self._store.commit(change)
        except ServiceError as error:
            self.failed |= not isinstance(error, Unavailable)
            raise
        self.failed = False
        return committed
