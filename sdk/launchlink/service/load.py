"""How much one caller may have under way at one replica."""

from __future__ import annotations

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator
from typing import Any

from launchlink.model.errors import InvalidInput, Overloaded
from launchlink.wire.rpc import Rpc

MAX_WATCHES = 10_000
MAX_REQUESTS = 1000
_MAX_BYTES = 16 << 20
# A request's size is not known until it has been read.
_READ_AT_ONCE = 32
_TIME_TO_ARRIVE = 5

Read = Callable[[], Awaitable[object]]


class Load:
    def __init__(self) -> None:
        self.watches = 0
        self._requests = 0
        self._bytes = 0
        # For each method, so that no report holds up a renewal.
        self._reading: dict[str, asyncio.Semaphore] = defaultdict(
            lambda: asyncio.Semaphore(_READ_AT_ONCE)
        )

    @contextlib.contextmanager
    def call(
        self, caller: str, method: Rpc[Any, Any]
    ) -> Iterator[Callable[[Read], Awaitable[bytes]]]:
        """Counts a call while it lasts. Gives the function with which to receive its request."""
        streams = method.streams
        held, most = (self.watches, MAX_WATCHES) if streams else (self._requests, MAX_REQUESTS)
        if held >= most:
            what = "watches" if streams else "requests"
            raise Overloaded(f"{caller} has {most} {what} under way, the most that one caller may")
        size = 0

        async def receive(read: Read) -> bytes:
            nonlocal size
            with _in_time():
                async with self._reading[method.name]:
                    payload = await read()
            if not isinstance(payload, bytes):
                raise InvalidInput("the request is missing, or too large")
            if self._bytes + len(payload) > _MAX_BYTES:
                raise Overloaded(f"{caller} has {_MAX_BYTES >> 20} MiB of requests under way")
            size = len(payload)
            self._bytes += size
            return payload

        self.watches += streams
        self._requests += not streams
        try:
            yield receive
        finally:
            self.watches -= streams
            self._requests -= not streams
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
