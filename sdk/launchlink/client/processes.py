"""What `start` gives, on each client."""

from __future__ import annotations

import asyncio
import logging
import subprocess
import threading
from concurrent import futures
from typing import TYPE_CHECKING

from launchlink.client.child import GRACE, Child
from launchlink.client.launches import Handed
from launchlink.model.client_errors import EngineEnded, NeverReady
from launchlink.model.errors import LaunchlinkError
from launchlink.model.view import View

if TYPE_CHECKING:
    from launchlink.client.asynchronous import AsyncClient
    from launchlink.client.blocking import Client

# An engine reports its failure a moment before its process ends.
_EXIT_WITHIN = 5.0
# After this long, a wait for a process that has ended no longer depends on the service.
_REPORT_WITHIN = 3.0


class _Started:
    def __init__(self, launch: Handed, child: Child) -> None:
        self._launch = launch
        self._child = child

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

    def _could_not_report(self, error: LaunchlinkError, status: int) -> None:
        self._launch.ended(status)
        message = "could not tell the service that %s has exited: %s"
        logging.getLogger("launchlink").warning(message, self.name, error)


class EngineProcess(_Started):
    """An engine that `Client.start` has started."""

    def __init__(self, client: Client, launch: Handed, child: Child) -> None:
        super().__init__(launch, child)
        self._client = client
        self._reported = threading.Event()
        child.ended.add_done_callback(lambda ended: self._report(ended.result()))

    def ready(self, *, timeout: float | None = None) -> View:
        """Waits until it takes requests.

        Raises EngineEnded as soon as its process ends, attached or not; NotReady after the timeout;
        and NotTaken if it runs without the declaration.
        """
        try:
            return self._client._wait(self.name, None, timeout, self._launch)[0]
        except EngineEnded as ended:
            if not isinstance(ended, NeverReady):
                futures.wait([self._child.ended], _EXIT_WITHIN)
            ended.status = self.status
            raise

    def wait(self, *, timeout: float | None = None) -> int:
        """Its status, once it has ended and the service knows. Raises TimeoutError."""
        if not self._reported.wait(timeout):
            raise TimeoutError(f"{self.name} still runs")
        return self._child.ended.result()

    def stop(self, *, grace: float = GRACE) -> int:
        """Sends SIGTERM, and after `grace` seconds SIGKILL. Gives its status. Safe to repeat."""
        self._child.terminate(grace)
        try:
            futures.wait([self._child.ended], grace)
        finally:
            self._child.kill()
        return self.wait()

    def _report(self, status: int) -> None:
        (timer := threading.Timer(_REPORT_WITHIN, self._launch.ended, [status])).start()
        try:
            for call in self._launch._exits(self._client.list(self.name, summary=True), status):
                self._client._call(call)
        except LaunchlinkError as error:
            self._could_not_report(error, status)
        finally:
            timer.cancel()
            self._reported.set()


class AsyncEngineProcess(_Started):
    """An engine that `AsyncClient.start` has started."""

    def __init__(self, client: AsyncClient, launch: Handed, child: Child) -> None:
        super().__init__(launch, child)
        self._client = client
        self._ended = asyncio.wrap_future(child.ended)
        self._reported = asyncio.create_task(self._report())

    async def ready(self, *, timeout: float | None = None) -> View:
        """As `EngineProcess.ready`. Raises EngineEnded, NotReady or NotTaken."""
        try:
            return (await self._client._wait(self.name, None, timeout, self._launch))[0]
        except EngineEnded as ended:
            if not isinstance(ended, NeverReady):
                await asyncio.wait([self._ended], timeout=_EXIT_WITHIN)
            ended.status = self.status
            raise

    async def wait(self, *, timeout: float | None = None) -> int:
        """Its status, once it has ended and the service knows. Raises TimeoutError."""
        if not (await asyncio.wait([self._reported], timeout=timeout))[0]:
            raise TimeoutError(f"{self.name} still runs")
        return self._child.ended.result()

    async def stop(self, *, grace: float = GRACE) -> int:
        """As `EngineProcess.stop`. If this is cancelled, it kills the process at once."""
        self._child.terminate(grace)
        try:
            await asyncio.wait([self._ended], timeout=grace)
        finally:
            self._child.kill()
        return await self.wait()

    async def _report(self) -> None:
        status = await asyncio.shield(self._ended)
        timer = asyncio.get_running_loop().call_later(_REPORT_WITHIN, self._launch.ended, status)
        try:
            views = await self._client.list(self.name, summary=True)
            for call in self._launch._exits(views, status):
                await self._client._call(call)
        except LaunchlinkError as error:
            self._could_not_report(error, status)
        finally:
            timer.cancel()
