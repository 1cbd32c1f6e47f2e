"""How much one caller may have under way at one replica."""

from __future__ import annotations

import asyncio
import contextlib
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Iterator
from typing import Any

from launchlink.model.errors import InvalidInput, Overloaded
from launchlink.wire.rpc import Rpc

MAX_WATCHES = 10_000
MAX_REQUESTS = 1000
MAX_ENGINE_CALLS = 100_000  # A fleet's engines may share one token.
_MAX_BYTES = 16 << 20
_SMALL = 1024  # These are not counted, so that no flood of reports costs an engine its lease.
# A request's size is not known until it has been read.
_READ_AT_ONCE = 32
_TIME_TO_ARRIVE = 5


class Load:
    """A caller has one as an engine, and another for all else."""

    def __init__(self, caller: str, of_engines: bool) -> None:
        self.under_way: Counter[str] = Counter()
        self._caller = caller
        self._of_engines = of_engines
        self._bytes = 0
        # For each method, so that no report holds up a renewal.
        self._reading: dict[str, asyncio.Semaphore] = defaultdict(
            lambda: asyncio.Semaphore(_READ_AT_ONCE)
        )

    @contextlib.contextmanager
    def call(self, method: Rpc[Any, Any]) -> Iterator[None]:
        """Counts a call while it lasts."""
        what, most = ("watches", MAX_WATCHES) if method.streams else ("requests", MAX_REQUESTS)
        if self._of_engines:
            what, most = "engines' calls", MAX_ENGINE_CALLS
        if self.under_way[what] >= most:
            raise Overloaded(f"{self._caller} has {most} {what} under way, the most that it may")
        self.under_way[what] += 1
        try:
            yield
        finally:
            self.under_way[what] -= 1

    async def receive(self, method: Rpc[Any, Any], read: Callable[[], Awaitable[object]]) -> bytes:
        """A call's first request."""
        with _in_time():
            async with self._reading[method.name]:
                payload = await read()
        if not isinstance(payload, bytes):
            raise InvalidInput("the request is missing, or too large")
        return payload

    @contextlib.contextmanager
    def holding(self, size: int) -> Iterator[None]:
        """Counts a request's bytes while it is dealt with."""
        size *= size > _SMALL
        if size and self._bytes + size > _MAX_BYTES:
            raise Overloaded(f"{self._caller} has {_MAX_BYTES >> 20} MiB of requests under way")
        self._bytes += size
        try:
            yield
        finally:
            self._bytes -= size


@contextlib.contextmanager
def _in_time() -> Iterator[None]:
    """Python 3.10 has no `asyncio.timeout`, and its `wait_for` would cost each call a task."""
    loop, task = asyncio.get_running_loop(), asyncio.current_task()
    assert task
    timer = loop.call_later(_TIME_TO_ARRIVE, task.cancel)
    try:
        yield
    except asyncio.CancelledError:
        if loop.time() < timer.when() - 0.1:
            raise
        raise Overloaded(f"the request was not received within {_TIME_TO_ARRIVE} s") from None
    finally:
        timer.cancel()
