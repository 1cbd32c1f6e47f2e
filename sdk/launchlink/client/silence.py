"""Gives up on a stream that says nothing for too long.

gRPC's deadline is for a whole stream, so it would also end one that is merely long: the listing
of a large fleet, or one whose reader is slow.
"""

from __future__ import annotations

import asyncio
import contextlib
import math
import threading
import time
from collections.abc import Iterator
from typing import Any

import grpc


class Silence:
    """Of one stream. Its answers are read inside `timed` or, with asyncio, `timed_by_loop`."""

    def __init__(self, stream: Any, seconds: float | None) -> None:
        self._stream = stream
        self._seconds = seconds
        self._since = time.monotonic()
        self._expired = False

    def __iter__(self) -> Iterator[Any]:
        for answer in self._stream:
            self._since = math.inf  # The time that the reader takes is not the service's.
            yield answer
            self._since = time.monotonic()

    async def gathered(self) -> list[Any]:
        answers = []
        async for answer in self._stream:
            answers.append(answer)
            self._since = time.monotonic()
        return answers

    @contextlib.contextmanager
    def timed(self) -> Iterator[None]:
        def keep_checking() -> None:
            while not done.wait(self._check()):
                pass

        done = threading.Event()
        threading.Thread(target=keep_checking, name="launchlink-silence", daemon=True).start()
        try:
            with self._reading():
                yield
        finally:
            done.set()

    @contextlib.contextmanager
    def timed_by_loop(self) -> Iterator[None]:
        async def keep_checking() -> None:
            while seconds := self._check():
                await asyncio.sleep(seconds)

        task = asyncio.create_task(keep_checking())
        try:
            with self._reading():
                yield
        finally:
            task.cancel()

    def _check(self) -> float | None:
        """The seconds until the next check, if one is needed."""
        if self._seconds is None:
            return None
        if (left := self._since + self._seconds - time.monotonic()) > 0:
            return min(left, self._seconds)
        self._expired = True
        self._stream.cancel()
        return None

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except Exception:
            if not self._expired:
                raise
            none = grpc.aio.Metadata()
            raise grpc.aio.AioRpcError(grpc.StatusCode.DEADLINE_EXCEEDED, none, none) from None
        finally:
            self._stream.cancel()
