"""Decides changes in order, and commits them in groups."""

from __future__ import annotations

import asyncio
import contextlib
import time
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from functools import partial

from launchlink.model.errors import ServiceError, Unavailable
from launchlink.service.state.mirror import Mirror
from launchlink.service.state.records import Change
from launchlink.service.state.registry import FieldsNotLoaded, Registry
from launchlink.service.state.store import Store
from launchlink.service.state.turns import Turns
from launchlink.service.telemetry.log import note, note_fault
from launchlink.service.telemetry.metrics import Metrics
from launchlink.wire.rpc import MAX_VIEW

Decide = Callable[[Registry], Change | None]

GROUP = 42
# One transaction of etcd's takes 128 operations by default, and the head takes two.
_MAX_KEYS = 126
_LONGEST_DECIDING = 0.02  # For one group. No other call is answered meanwhile.


@dataclass(frozen=True)
class _Write:
    decide: Decide
    owner: str
    touches: Collection[str]
    done: asyncio.Future[bool]


_Outcomes = list[tuple[_Write, bool | Exception]]


class Writer:
    """Changes that touch different engines do not depend on each other, so they share a commit.

    Launchers' writes wait in a queue of their own, and the two queues take turns. So however many
    declarations are under way, an engine waits for only one. Within a queue, owners take turns.
    """

    def __init__(self, store: Store, mirror: Mirror, metrics: Metrics) -> None:
        self.failed = False
        """Whether the store refused the last change."""
        self._store = store
        self._mirror = mirror
        self._metrics = metrics
        self._of_engines: Turns[_Write] = Turns()
        self._of_launchers: Turns[_Write] = Turns()
        self._draining: asyncio.Task[None] | None = None

    def write(
        self, decide: Decide, owner: str = "", touches: Collection[str] = ()
    ) -> asyncio.Future[bool]:
        """Whether there was something to change.

        `touches` names all that it reads or changes. Without that it has a commit of its own.
        `decide` may be asked again, if another replica wrote first.
        """
        done: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        queue = self._of_engines if touches else self._of_launchers
        queue.add(owner, _Write(decide, owner, touches, done))
        if not self._draining or self._draining.done():
            self._draining = asyncio.create_task(self._drain())
        return done

    async def write_with_fields(
        self, decide: Decide, name: str, owner: str = "", touches: Collection[str] = ()
    ) -> bool:
        """For a decision that may need this engine's fields, which may be only in the store."""
        try:
            while True:
                with contextlib.suppress(FieldsNotLoaded):
                    return await self.write(decide, owner, touches)
                registry = self._mirror.registry
                engine = registry.engines.get(name)
                read = await self._store.read_fields([name])
                if registry.engines.get(name) is engine:
                    registry.fields[name] = read.get(name, b"")
        finally:
            self._mirror.registry.unload_if_over(name)

    async def write_each(self, names: Iterable[str], decide: Callable[..., Change | None]) -> None:
        """A commit's worth of engines at a time, so that engines' own writes get in between."""

        async def write(name: str) -> None:
            try:
                await self.write_with_fields(partial(decide, name=name), name, touches=[name])
            except ServiceError:
                raise
            except Exception as error:  # Its record is at fault, and not the store.
                note_fault("engine-skipped", error)

        left = list(names)
        for start in range(0, len(left), GROUP):
            await asyncio.gather(*map(write, left[start : start + GROUP]))

    async def finish(self) -> None:
        if self._draining:
            await self._draining

    async def _drain(self) -> None:
        while self._of_engines or self._of_launchers:
            for queue in (self._of_engines, self._of_launchers):
                await self._commit_group(queue)
            await self._drop_surplus()
            await asyncio.sleep(0)  # A write that changes nothing may not have waited at all.

    async def _drop_surplus(self) -> None:
        """Before any further write, so that no caller can outrun it."""
        with contextlib.suppress(ServiceError):  # The next write meets the same, and tells.
            while surplus := self._mirror.registry.shares.surplus(self._mirror.registry.revision):
                account, owner, change = surplus
                if await self._commit(change):
                    names = [*change.engines, *(place.name for place in change.history)]
                    self._metrics.dropped.labels(account).inc(len(names))
                    note("dropped", account=account, owner=owner, records=len(names), name=names[0])

    async def _commit_group(self, queue: Turns[_Write]) -> None:
        change, outcomes = self._decide_group(queue)
        try:
            if outcomes and not await self._commit(change):
                for write, _ in reversed(outcomes):
                    queue.put_back(write.owner, write)
                return
        except Exception as error:
            outcomes = [(write, error) for write, _ in outcomes]
            while queue and isinstance(error, Unavailable):  # Each would wait as long.
                outcomes.append((queue.pop(), error))
        for write, outcome in outcomes:
            if write.done.cancelled():
                continue
            if isinstance(outcome, Exception):
                write.done.set_exception(outcome)
            else:
                write.done.set_result(outcome)

    def _decide_group(self, queue: Turns[_Write]) -> tuple[Change | None, _Outcomes]:
        """A refusal too is final only once the store confirms that it was decided on the latest
        state.
        """
        changes: list[Change] = []
        outcomes: _Outcomes = []
        touched: set[str] = set()
        size = keys = 0
        deadline = time.monotonic() + _LONGEST_DECIDING
        while queue and len(outcomes) < GROUP:
            write = queue.peek()
            if write.done.cancelled():
                queue.pop()
                continue
            apart = write.touches and touched.isdisjoint(write.touches)
            if outcomes and (not apart or time.monotonic() > deadline):
                break
            try:
                change = write.decide(self._mirror.registry)
            except FieldsNotLoaded as error:  # It is asked again, so the store need not confirm.
                write.done.set_exception(error)
            except Exception as error:
                outcomes.append((write, error))
            else:
                if change:
                    size, keys = size + change.size, keys + change.keys
                    if changes and (size > MAX_VIEW or keys > _MAX_KEYS):
                        break
                    changes.append(change)
                outcomes.append((write, change is not None))
            touched.update(write.touches)
            queue.pop()
        return Change.merged(changes) if changes else None, outcomes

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
