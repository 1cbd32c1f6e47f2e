"""Decides changes in order, and commits them in groups."""

from __future__ import annotations

import asyncio
import contextlib
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

from launchlink.model.errors import ServiceError, Unavailable
from launchlink.service.state.mirror import Mirror
from launchlink.service.state.records import Change
from launchlink.service.state.registry import FieldsNotLoaded, Registry
from launchlink.service.state.store import Store
from launchlink.service.telemetry.metrics import Metrics
from launchlink.wire.rpc import MAX_VIEW

Decide = Callable[[Registry], Change | None]

GROUP = 42
_MAX_KEYS = (
    126  # One transaction of etcd's takes 128 operations by default, and the head takes two.
)


@dataclass(frozen=True)
class _Write:
    decide: Decide
    engine: str | None
    done: asyncio.Future[bool]


_Outcomes = list[tuple[_Write, bool | Exception]]


class Writer:
    """Changes of different engines do not depend on each other, so they share a commit.

    Launchers' writes wait in a queue of their own, and the two queues take turns. So however many
    declarations are under way, an engine waits for only one.
    """

    def __init__(self, store: Store, mirror: Mirror, metrics: Metrics) -> None:
        self.failed = False
        """Whether the store refused the last change."""
        self._store = store
        self._mirror = mirror
        self._metrics = metrics
        self._of_engines: deque[_Write] = deque()
        self._of_launchers: deque[_Write] = deque()
        self._draining: asyncio.Task[None] | None = None

    def write(self, decide: Decide, engine: str | None = None) -> asyncio.Future[bool]:
        """Whether there was something to change. Name the `engine` if nothing else can change.

        `decide` may be asked again, if another replica wrote first.
        """
        done: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        (self._of_engines if engine else self._of_launchers).append(_Write(decide, engine, done))
        if not self._draining or self._draining.done():
            self._draining = asyncio.create_task(self._drain())
        return done

    async def write_with_fields(self, decide: Decide, name: str, *, alone: bool = False) -> bool:
        """For a decision that may need this engine's fields, which may be only in the store.

        Pass `alone` if it depends on other engines too.
        """
        try:
            while True:
                with contextlib.suppress(FieldsNotLoaded):
                    return await self.write(decide, None if alone else name)
                registry = self._mirror.registry
                engine = registry.engines.get(name)
                read = await self._store.read_fields([name])
                if registry.engines.get(name) is engine:
                    registry.fields[name] = read.get(name, b"")
        finally:
            self._mirror.registry.unload_if_over(name)

    async def write_each(self, names: Iterable[str], decide: Callable[..., Change | None]) -> None:
        """A commit's worth of engines at a time, so that engines' own writes get in between."""
        left = list(names)
        for start in range(0, len(left), GROUP):
            some = left[start : start + GROUP]
            write = self.write_with_fields
            await asyncio.gather(*[write(partial(decide, name=name), name) for name in some])

    async def finish(self) -> None:
        if self._draining:
            await self._draining

    async def _drain(self) -> None:
        while self._of_engines or self._of_launchers:
            for queue in (self._of_engines, self._of_launchers):
                await self._commit_group(queue)
            await asyncio.sleep(0)  # A write that changes nothing may not have waited at all.

    async def _commit_group(self, queue: deque[_Write]) -> None:
        change, outcomes = self._decide_group(queue)
        try:
            if outcomes and not await self._commit(change):
                queue.extendleft(write for write, _ in reversed(outcomes))
                return
        except Exception as error:
            outcomes = [(write, error) for write, _ in outcomes]
            while queue and isinstance(error, Unavailable):  # Each would wait as long.
                outcomes.append((queue.popleft(), error))
        for write, outcome in outcomes:
            if write.done.cancelled():
                continue
            if isinstance(outcome, Exception):
                write.done.set_exception(outcome)
            else:
                write.done.set_result(outcome)

    def _decide_group(self, queue: deque[_Write]) -> tuple[Change | None, _Outcomes]:
        """A refusal too is final only once the store confirms that it was decided on the latest
        state.
        """
        changes: list[Change] = []
        outcomes: dict[str | None, tuple[_Write, bool | Exception]] = {}
        size = keys = 0
        while queue and len(outcomes) < GROUP and None not in outcomes:
            write = queue[0]
            if write.done.cancelled():
                queue.popleft()
                continue
            if outcomes and (write.engine is None or write.engine in outcomes):
                break
            try:
                change = write.decide(self._mirror.registry)
            except FieldsNotLoaded as error:  # It is asked again, so the store need not confirm.
                write.done.set_exception(error)
            except Exception as error:
                outcomes[write.engine] = write, error
            else:
                if change:
                    size, keys = size + change.size, keys + change.keys
                    if changes and (size > MAX_VIEW or keys > _MAX_KEYS):
                        break
                    changes.append(change)
                outcomes[write.engine] = write, change is not None
            queue.popleft()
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
