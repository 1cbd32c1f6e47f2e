"""What `start` gives, on each client."""

from __future__ import annotations

import asyncio
import logging
import os
import subprocess
import threading
from collections.abc import Iterable
from concurrent import futures
from typing import Protocol, TypeVar

from launchlink.client import calls
from launchlink.client.calls import Call
from launchlink.client.child import GRACE, Child
from launchlink.client.launches import ExitNotice
from launchlink.client.own_launch import OwnLaunch
from launchlink.client.waiting import Wait
from launchlink.model.client_errors import EngineEnded, NeverReady
from launchlink.model.errors import LaunchlinkError
from launchlink.model.view import View
from launchlink.wire.retry import as_timeout

T = TypeVar("T")

log = logging.getLogger("launchlink")

# An engine reports its failure a moment before its process ends.
_EXIT_WITHIN = 5.0
# After this long, a wait for a process that has ended no longer depends on the service.
_REPORT_WITHIN = 3.0


class _Client(Protocol):
    address: str

    def _call(self, call: Call[T]) -> T: ...
    def _wait(self, wait: Wait, notice: ExitNotice) -> list[View]: ...


class _AsyncClient(Protocol):
    address: str

    async def _call(self, call: Call[T]) -> T: ...
    async def _wait(self, wait: Wait, notice: ExitNotice) -> list[View]: ...


class _Started:
    def __init__(self, launch: OwnLaunch, child: Child) -> None:
        self._launch = launch
        self._child = child
        self._starter = os.getpid()

    @property
    def name(self) -> str:
        """The engine's name."""
        return self._launch.name

    @property
    def id(self) -> str:
        """The `launch_id` of its view."""
        return self._launch.id

    @property
    def process(self) -> subprocess.Popen[bytes]:
        """For its `pid` and its pipes."""
        return self._child.process

    @property
    def status(self) -> int | None:
        """None while it runs. Negative if a signal ended it."""
        return self._child.ended.result() if self._child.ended.done() else None

    @property
    def _in_a_fork(self) -> bool:
        return os.getpid() != self._starter

    def _check_not_in_a_fork(self) -> None:
        if self._in_a_fork:
            raise LaunchlinkError(f"{self.name} belongs to the process that started it, not a fork")

    def _new_wait(self, address: str, timeout: float | None) -> Wait:
        self._check_not_in_a_fork()
        return Wait(address, self.name, timeout=timeout, launcher=self._launch)

    def _exits(self, views: Iterable[View], status: int) -> list[Call[None]]:
        if not self._child.survivors:
            return self._launch.exits(views, status)
        # The engine may be among them, and then reports for itself.
        self._launch.end_waits(status)
        log.warning(
            "%s has left processes that cannot be ended: %s", self.name, self._child.survivors
        )
        return []

    def _could_not_report(self, error: LaunchlinkError, status: int) -> None:
        self._launch.end_waits(status)
        log.warning("could not tell the service that %s has exited: %s", self.name, error)


class EngineProcess(_Started):
    """An engine that `Client.start` has started."""

    def __init__(self, client: _Client, launch: OwnLaunch, child: Child) -> None:
        super().__init__(launch, child)
        self._client = client
        self._reported = threading.Event()
        child.ended.add_done_callback(lambda ended: self._report(ended.result()))

    def ready(self, *, timeout: float | None = None) -> View:
        """Waits until it takes requests.

        Raises EngineEnded as soon as its process ends, attached or not; NotReady after the timeout;
        and NotTaken if it runs without the declaration.
        """
        wait = self._new_wait(self._client.address, timeout)
        try:
            return self._client._wait(wait, self._launch.notice)[0]
        except EngineEnded as ended:
            if not isinstance(ended, NeverReady):
                futures.wait([self._child.ended], _EXIT_WITHIN)
            ended.status = self.status
            raise

    def wait(self, *, timeout: float | None = None) -> int:
        """Its status, once it has ended and the service knows. Raises TimeoutError."""
        self._check_not_in_a_fork()
        if not self._reported.wait(as_timeout(timeout)):
            raise TimeoutError(f"{self.name} still runs")
        return self._child.ended.result()

    def stop(self, *, grace: float = GRACE) -> int:
        """Sends SIGTERM, and after `grace` seconds SIGKILL. Gives its status. Safe to repeat."""
        self._check_not_in_a_fork()
        self._child.terminate(grace)
        try:
            futures.wait([self._child.ended], as_timeout(grace))
        finally:
            self._child.kill()
        return self.wait()

    def _report(self, status: int) -> None:
        (timer := threading.Timer(_REPORT_WITHIN, self._launch.end_waits, [status])).start()
        try:
            views = self._client._call(calls.views(self.name, summary=True))
            for call in self._exits(views, status):
                self._client._call(call)
        except LaunchlinkError as error:
            self._could_not_report(error, status)
        finally:
            timer.cancel()
            self._reported.set()


class AsyncEngineProcess(_Started):
    """An engine that `AsyncClient.start` has started."""

    def __init__(self, client: _AsyncClient, launch: OwnLaunch, child: Child) -> None:
        super().__init__(launch, child)
        self._client = client
        self._ended = _on_the_loop(child.ended)
        self._reported = asyncio.create_task(self._report())

    async def ready(self, *, timeout: float | None = None) -> View:
        """As `EngineProcess.ready`. Raises EngineEnded, NotReady or NotTaken."""
        wait = self._new_wait(self._client.address, timeout)
        try:
            return (await self._client._wait(wait, self._launch.notice))[0]
        except EngineEnded as ended:
            if not isinstance(ended, NeverReady):
                await asyncio.wait([self._ended], timeout=_EXIT_WITHIN)
            ended.status = self.status
            raise

    async def wait(self, *, timeout: float | None = None) -> int:
        """Its status, once it has ended and the service knows. Raises TimeoutError."""
        self._check_not_in_a_fork()
        if not (await asyncio.wait([self._reported], timeout=as_timeout(timeout)))[0]:
            raise TimeoutError(f"{self.name} still runs")
        return self._child.ended.result()

    async def stop(self, *, grace: float = GRACE) -> int:
        """As `EngineProcess.stop`. If this is cancelled, it kills the process at once."""
        self._check_not_in_a_fork()
        self._child.terminate(grace)
        try:
            await asyncio.wait([self._ended], timeout=as_timeout(grace))
        finally:
            self._child.kill()
        return await self.wait()

    async def _report(self) -> None:
        status = await asyncio.shield(self._ended)
        loop = asyncio.get_running_loop()
        timer = loop.call_later(_REPORT_WITHIN, self._launch.end_waits, status)
        try:
            views = await self._client._call(calls.views(self.name, summary=True))
            for call in self._exits(views, status):
                await self._client._call(call)
        except LaunchlinkError as error:
            self._could_not_report(error, status)
        finally:
            timer.cancel()


def _on_the_loop(ended: futures.Future[int]) -> asyncio.Future[int]:
    """Not `wrap_future`: once a fork has closed its copy of a loop, no thread can wake the loop."""
    loop, bell = asyncio.get_running_loop(), os.eventfd(0)
    status: asyncio.Future[int] = loop.create_future()

    def answer() -> None:
        loop.remove_reader(bell)
        os.close(bell)
        status.set_result(ended.result())

    loop.add_reader(bell, answer)
    ended.add_done_callback(lambda _: os.eventfd_write(bell, 1))
    return status
