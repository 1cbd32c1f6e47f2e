"""The asyncio client."""

from __future__ import annotations

import asyncio
import builtins
import contextlib
import os
from collections.abc import AsyncGenerator, Coroutine, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

import grpc
from typing_extensions import Self

from launchlink.client import calls
from launchlink.client.follow import Follower
from launchlink.client.waiting import Wait
from launchlink.model.client_errors import EngineEnded
from launchlink.model.declarations import Declaration, Fields
from launchlink.model.errors import LaunchlinkError, NotFound, Unreachable
from launchlink.model.features import Feature
from launchlink.model.view import View
from launchlink.wire import rpc
from launchlink.wire.address import find_address
from launchlink.wire.credentials import Credentials
from launchlink.wire.dialer import AsyncDialer
from launchlink.wire.retry import Retry

T = TypeVar("T")

_HUNG_UP = "this end hung up"


class AsyncClient:
    """A connection to the service: at `address`, else LAUNCHLINK_ADDRESS, else the user's socket.

    A call retries for `timeout` seconds, at each address in turn, before it raises Unreachable.
    Credentials default to the environment's. The client belongs to the loop that first uses it.
    """

    def __init__(
        self,
        address: str | None = None,
        *,
        credentials: Credentials | None = None,
        timeout: float = calls.TIMEOUT,
    ) -> None:
        self.address = find_address(address)
        self.timeout = calls.check_timeout(timeout)
        self._dialer = AsyncDialer(self.address, credentials or Credentials.read(os.environ))
        self._loop: asyncio.AbstractEventLoop | None = None
        self._closed = False
        self._watches: set[grpc.aio.Call] = set()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Also ends the watches of other tasks."""
        self._closed = True
        for stream in self._watches:  # Closing the channel ends them only in a recent grpcio.
            stream.cancel()
        await self._dialer.close()

    async def declare(
        self, name: str, *wants: Feature | Fields, source: str, next_start: bool = False
    ) -> AsyncLaunch:
        """Replaces what this source wants at this name.

        Raises Conflict if another source requires otherwise, and TooLate if a live engine took
        something else, unless the declaration is for the `next_start`.
        """
        accepted = await self._call(calls.declare(self.address, name, source, wants, next_start))
        return AsyncLaunch(**vars(accepted), client=self)

    async def withdraw(self, name: str, source: str) -> bool:
        """Whether there was a declaration to remove."""
        return await self._call(calls.withdraw(name, source))

    async def declarations(self, name: str = "") -> builtins.list[Declaration]:
        """Those at, above and below the name, oldest first."""
        return await self._call(calls.declarations(name))

    async def exited(self, view: View, status: int) -> None:
        """Says that this incarnation's process is gone. A negative status is a signal."""
        await self._call(calls.exited(view, status))

    async def get(self, name: str, *, summary: bool = False) -> View:
        """Raises NotFound if no engine of this name has attached."""
        return await self._call(calls.get(name, summary))

    async def list(self, name: str = "", *, summary: bool = False) -> builtins.list[View]:
        """The engines at and below the name, sorted."""
        return await self._call(calls.views(name, summary))

    def watch(self, name: str = "", *, summary: bool = False) -> AsyncGenerator[View, None]:
        """The current views at and below the name, then each change. It reconnects by itself."""
        return self._follow(Follower(self.timeout, name, summary))

    async def ready(self, name: str, *, timeout: float | None = None) -> View:
        """Waits for the engine of exactly this name. Raises EngineEnded if it ends meanwhile."""
        return (await self._wait(name, None, timeout))[0]

    async def ready_under(
        self, name: str, count: int, *, timeout: float | None = None
    ) -> builtins.list[View]:
        """Waits until this many engines at and below the name are ready at once.

        Raises EngineEnded once it is plain that too few will be.
        """
        return await self._wait(name, count, timeout)

    async def _wait(
        self,
        name: str,
        count: int | None,
        timeout: float | None,
        launch: calls.Accepted | None = None,
    ) -> builtins.list[View]:
        wait = Wait(self.timeout, name, count, timeout, launch)
        try:
            async with contextlib.aclosing(self._follow(wait)) as enough:
                async for _ in enough:
                    whole = await self._whole(wait.ready)
                    if wait.confirms(whole):
                        return [view for view in whole.values() if view]
        except EngineEnded as ended:
            view = (await self._whole([ended.view.name]))[ended.view.name]
            if view and (view.incarnation, view.phase) == (
                ended.view.incarnation,
                ended.view.phase,
            ):
                ended.view = view
            raise
        raise LaunchlinkError(calls.CLOSED)

    async def _whole(self, names: builtins.list[str]) -> dict[str, View | None]:
        """None for each from the first that cannot be read."""
        views: dict[str, View | None] = dict.fromkeys(names)
        with contextlib.suppress(NotFound, Unreachable):
            for name in names:
                views[name] = await self.get(name)
        return views

    async def _call(self, call: calls.Call[T]) -> T:
        retry = Retry(self.timeout)
        while self._is_open():
            try:
                with self._dialer.service() as (channel, token):
                    return await self._finish(_attempt(call, channel, retry, token))
            except LaunchlinkError as error:
                retry.check(call.explained(error))
            await asyncio.sleep(retry.pause())
        raise LaunchlinkError(calls.CLOSED)

    async def _follow(self, follower: Follower) -> AsyncGenerator[View, None]:
        while self._is_open():
            try:
                with self._stream(follower) as stream:
                    while not follower.outdated:
                        if (response := await self._finish(stream.read())) is grpc.aio.EOF:
                            break
                        for view in follower.feed(response):
                            yield view
                pause = follower.broke(None)
            except LaunchlinkError as error:
                pause = 0 if self._closed else follower.broke(error)
            await asyncio.sleep(pause)

    @contextlib.contextmanager
    def _stream(self, follower: Follower) -> Iterator[Any]:
        with self._dialer.service(watching=True) as (channel, token):
            start = partial(rpc.WATCH.start, channel, follower.request, metadata=token)
            with follower.streaming(start) as stream:
                self._watches.add(stream)
                try:
                    yield stream
                finally:
                    self._watches.remove(stream)

    async def _finish(self, work: Coroutine[Any, Any, T]) -> T:
        """gRPC raises CancelledError for a call that was closed. Only the caller's own gets out."""
        # Python 3.10 cannot tell whether a task was asked to cancel, so there gRPC gets its own.
        if not (cancelling := getattr(asyncio.current_task(), "cancelling", None)):
            return await self._finish_apart(work)
        before = cancelling()
        try:
            return await work
        except asyncio.CancelledError:
            if cancelling() > before:
                raise
            raise Unreachable(self.address, _HUNG_UP) from None

    async def _finish_apart(self, work: Coroutine[Any, Any, T]) -> T:
        task = asyncio.create_task(work)
        try:
            await asyncio.wait([task])
        finally:
            if not task.cancel() and not task.cancelled():
                task.exception()  # Else asyncio logs it, if the caller was cancelled just now.
        if task.cancelled():
            raise Unreachable(self.address, _HUNG_UP)
        return task.result()

    def _is_open(self) -> bool:
        self._loop = self._loop or asyncio.get_running_loop()
        if self._loop is not asyncio.get_running_loop():
            raise LaunchlinkError("an AsyncClient belongs to one event loop: make one for each")
        return not self._closed


async def _attempt(call: calls.Call[T], channel: Any, retry: Retry, token: Any) -> T:
    if call.needs_basis:
        now = await rpc.GET_REVISION.start(channel, calls.BASIS, retry.timeout, token)
        call.request.basis.CopyFrom(now.basis)
    answer = call.method.start(channel, call.request, retry.timeout, token)
    return call.read([r async for r in answer] if call.method.streams else await answer)


@dataclass(frozen=True, kw_only=True)
class AsyncLaunch(calls.Accepted):
    """A stored declaration, and the way to the engine that is started with its `env`."""

    client: AsyncClient = field(repr=False)

    async def ready(self, *, timeout: float | None = None) -> View:
        """Waits for today's engine of this name. Raises EngineEnded with its reason if it ends."""
        return (await self.client._wait(self.name, None, timeout, self))[0]

    async def ready_under(self, count: int, *, timeout: float | None = None) -> list[View]:
        """Waits until this many of today's engines at and below the name are ready at once."""
        return await self.client._wait(self.name, count, timeout, self)

    async def exited(self, status: int) -> None:
        """Says that the process which was started with `env` is gone.

        That frees its name and ends the waits for it, even if it never attached.
        """
        for call in self.exits(await self.client.list(self.name, summary=True), status):
            await self.client._call(call)

    async def withdraw(self) -> bool:
        return await self.client.withdraw(self.name, source=self.declaration.source)
