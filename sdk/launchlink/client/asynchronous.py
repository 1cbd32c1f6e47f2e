"""The asyncio client."""

from __future__ import annotations

import asyncio
import builtins
import contextlib
import ctypes
import os
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Coroutine, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

import grpc
from typing_extensions import Self

from launchlink.client import calls
from launchlink.client.child import Child, Command
from launchlink.client.launches import Accepted, ExitNotice
from launchlink.client.own_launch import OwnLaunch
from launchlink.client.processes import AsyncEngineProcess
from launchlink.client.silence import Silence
from launchlink.client.verdicts import Failed, Ready
from launchlink.client.waiting import Message, Wait, made_whole, summaries_in
from launchlink.client.watch import News, Watch
from launchlink.model.declarations import Declaration, Want
from launchlink.model.errors import LaunchlinkError, NotFound, Unreachable
from launchlink.model.history import DeclarationChange, PastEngine
from launchlink.model.names import fill
from launchlink.model.preview import Preview
from launchlink.model.view import View
from launchlink.wire import rpc
from launchlink.wire.address import find_address
from launchlink.wire.credentials import Credentials
from launchlink.wire.dialer import AsyncDialer
from launchlink.wire.retry import Retry, check_seconds

T = TypeVar("T")

_HUNG_UP = "this end hung up"


class AsyncClient:
    """A connection to the service: at `address`, else LAUNCHLINK_ADDRESS, else the user's socket.

    Any call may raise InvalidInput, AccessDenied, Overloaded or ServiceError, and Unreachable once
    it has retried for `timeout` seconds. The client belongs to the loop that first uses it.
    """

    def __init__(
        self,
        address: str | None = None,
        *,
        credentials: Credentials | None = None,
        timeout: float = calls.TIMEOUT,
    ) -> None:
        self.address = find_address(address)
        self.timeout = check_seconds(timeout)
        self._dialer = AsyncDialer(self.address, credentials or Credentials.read(os.environ))
        self._loop: asyncio.AbstractEventLoop | None = None
        self._closed = False
        self._watches: set[Watch] = set()
        self._process = os.getpid()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Also ends the watches of other tasks."""
        if os.getpid() != self._process:
            # A fork must not close its parent's connection, nor even free it: grpcio 1.66 then
            # waits for ever for a thread that only the parent has.
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._dialer))
            return
        self._closed = True
        for watch in self._watches:  # Closing the channel ends them only in a recent grpcio.
            watch.close()
        await self._dialer.close()

    async def declare(
        self,
        name: str | Declaration,
        *wants: Want,
        source: str | None = None,
        next_start: bool = False,
        force: bool = False,
    ) -> AsyncLaunch:
        """Replaces what this source wants at this name, until it is withdrawn.

        In place of the name and the source, it takes a listed declaration. Raises Conflict if
        another source requires otherwise; TooLate if a live engine took something else, unless this
        is for the `next_start`; and Rejected if every known engine would reject it, unless `force`.
        """
        declaration = calls.declaration_of(name, source, wants)
        stored = await self._call(calls.declare(declaration, next_start, force))
        return AsyncLaunch(declaration, self.address, *stored, client=self)

    async def preview(
        self,
        name: str | Declaration,
        *wants: Want,
        source: str | None = None,
        after: Iterable[Declaration] = (),
    ) -> Preview:
        """What `declare` would meet and change once those in `after` were declared.

        It changes nothing.
        """
        return await self._call(calls.preview(calls.declaration_of(name, source, wants), after))

    @contextlib.asynccontextmanager
    async def start(
        self,
        name: str,
        command: Command,
        *wants: Want,
        source: str = "start",
        env: Mapping[str, str] | None = None,
        **options: Any,
    ) -> AsyncIterator[AsyncEngineProcess]:
        """Runs the command as the engine of this name, with a declaration that binds it alone.

        Leaving the block stops it. `env` is added to this process's variables, and `options` go to
        `subprocess.Popen`. Raises NameInUse, Conflict, or OSError if the command cannot be run.
        """
        inherited = {**os.environ, **(env or {})}
        launch = OwnLaunch(Declaration.of(fill(name, inherited), source, wants))
        launch.check(
            await self.declarations(launch.name), await self.list(launch.name, summary=True)
        )
        child = Child(command, launch.variables(name, self.address, inherited), **options)
        engine = AsyncEngineProcess(self, launch, child)
        try:
            yield engine
        finally:
            if not engine._in_a_fork:  # One that calls `sys.exit` leaves the block too.
                await engine.stop()

    async def withdraw(self, name: str, source: str) -> bool:
        """Removes what the source declared at this name. Gives whether there was anything."""
        return await self._call(calls.withdraw(name, source))

    async def declarations(self, name: str = "") -> builtins.list[Declaration]:
        """Those at, above and below the name, oldest first."""
        return await self._call(calls.declarations(name))

    async def history(self, name: str = "") -> builtins.list[DeclarationChange | PastEngine]:
        """Changes of declarations at, above and below the name, and past engines, oldest first."""
        return await self._call(calls.history(name))

    async def exited(self, view: View, status: int) -> None:
        """Says that this incarnation's process is gone. A negative status is a signal."""
        await self._call(calls.exited(view, status))

    async def get(self, name: str, *, summary: bool = False, revision: int | None = None) -> View:
        """The engine's view or, given a revision, the last view of the incarnation of that time.

        Raises NotFound if there is none.
        """
        return await self._call(calls.get(name, summary, revision))

    async def list(self, name: str = "", *, summary: bool = False) -> builtins.list[View]:
        """The engines at and below the name, sorted."""
        return await self._call(calls.views(name, summary))

    def watch(self, name: str = "", *, summary: bool = False) -> AsyncGenerator[View, None]:
        """The current views at and below the name, then each change. It reconnects by itself.

        Raises Unreachable only if it never reached the service.
        """
        return self._views(Watch(self.timeout, name, summary))

    async def ready(
        self, name: str, *, timeout: float | None = None, current: bool = False
    ) -> View:
        """Waits for the engine of exactly this name; if `current`, for one that is not stale.

        Raises EngineEnded if it will not come, and NotReady after the timeout.
        """
        return (await self._wait(Wait(self.address, name, timeout=timeout, current=current)))[0]

    async def ready_under(
        self, name: str, count: int, *, timeout: float | None = None, current: bool = False
    ) -> builtins.list[View]:
        """Waits until this many at and below the name are ready and, if `current`, not stale.

        Raises EngineEnded once it is plain that too few will be, and NotReady after the timeout.
        """
        return await self._wait(Wait(self.address, name, count, timeout=timeout, current=current))

    async def _wait(self, wait: Wait, notice: ExitNotice | None = None) -> builtins.list[View]:
        messages: builtins.list[Message] = []
        arrived = asyncio.Event()

        def put(message: Message) -> None:
            messages.append(message)
            arrived.set()

        async with self._listening(wait.watch(self.timeout), put):
            with (notice or ExitNotice()).sent_to(put):
                while True:
                    verdict = wait.verdict(messages)
                    messages.clear()
                    arrived.clear()
                    if isinstance(verdict, Failed):
                        whole = await self._whole(wait, summaries_in(verdict.error))
                        raise made_whole(verdict.error, whole)
                    if isinstance(verdict, Ready):
                        whole = await self._whole(wait, verdict.views)
                        if wait.confirms(verdict.views, whole):
                            return [*whole.values()]
                    else:
                        await asyncio.sleep(wait.rest)
                        await _until_set(arrived, wait.sleep)

    @contextlib.asynccontextmanager
    async def _listening(
        self, watch: Watch, put: Callable[[Message], object]
    ) -> AsyncIterator[None]:
        async def listen() -> None:
            try:
                async for news in self._follow(watch):
                    put(news)
                put(LaunchlinkError(calls.CLOSED))
            except Exception as error:
                put(error)

        task = asyncio.create_task(listen())
        try:
            yield
        finally:
            task.cancel()
            await asyncio.wait([task])

    async def _whole(self, wait: Wait, summaries: builtins.list[View]) -> dict[str, View]:
        """Up to the first that cannot be read."""
        views: dict[str, View] = {}
        with contextlib.suppress(NotFound, Unreachable):
            for call in wait.reads(summaries):
                views |= await self._call(call)
        return views

    async def _call(self, call: calls.Call[T]) -> T:
        retry = Retry(self.timeout)
        while self._is_open():
            try:
                with self._dialer.service() as (channel, token):
                    if not call.method.streams:
                        return call.read(await self._finish(_ask(call, channel, retry, token)))
                    stream = call.method.start(channel, call.request, None, token)
                    with (answers := Silence(stream, retry.timeout)).timed_by_loop():
                        return call.read(await self._finish(answers.gathered()))
            except LaunchlinkError as error:
                retry.check(call.explained(error))
            await asyncio.sleep(retry.pause())
        raise LaunchlinkError(calls.CLOSED)

    async def _views(self, watch: Watch) -> AsyncGenerator[View, None]:
        async with contextlib.aclosing(self._follow(watch)) as told:
            async for news in told:
                for view in news.views:
                    yield view

    async def _follow(self, watch: Watch) -> AsyncGenerator[News, None]:
        self._watches.add(watch)
        start = calls.WATCH.start
        try:
            while self._is_open():
                error = None
                try:
                    with (
                        self._dialer.service() as (channel, token),
                        watch.reading(start(channel, watch.request, None, token)) as call,
                    ):
                        while (response := await self._finish(call.read())) is not grpc.aio.EOF:
                            yield watch.feed(response)
                except LaunchlinkError as failure:
                    error = failure
                pause = watch.broke(error)
                yield News(error=error)
                await asyncio.sleep(pause)
        finally:
            self._watches.remove(watch)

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


async def _until_set(event: asyncio.Event, seconds: float | None) -> None:
    """Or that long. Before Python 3.12, `wait_for` can swallow a cancellation."""
    timer = None if seconds is None else asyncio.get_running_loop().call_later(seconds, event.set)
    try:
        await event.wait()
    finally:
        if timer:
            timer.cancel()


async def _ask(call: calls.Call[Any], channel: Any, retry: Retry, token: Any) -> Any:
    if call.needs_basis:
        now = await rpc.GET_REVISION.start(channel, calls.BASIS, retry.timeout, token)
        call.request.basis.CopyFrom(now.basis)
    return await call.method.start(channel, call.request, retry.timeout, token)


@dataclass(frozen=True, kw_only=True)
class AsyncLaunch(Accepted):
    """A stored declaration, and the way to the engines that are started with its `env`."""

    client: AsyncClient = field(repr=False)

    async def ready(self, *, timeout: float | None = None) -> View:
        """Waits for an engine of this name that attached later, or was declared these values.

        Raises EngineEnded, NotReady, or NotTaken if it becomes ready without the declaration.
        """
        wait = Wait(self.address, self.name, timeout=timeout, launcher=self)
        return (await self.client._wait(wait, self._notice))[0]

    async def ready_under(self, count: int, *, timeout: float | None = None) -> list[View]:
        """Waits for this many such engines at and below the name. Raises as `ready`."""
        wait = Wait(self.address, self.name, count, timeout=timeout, launcher=self)
        return await self.client._wait(wait, self._notice)

    async def exited(self, status: int) -> None:
        """Says that the process which was started with `env` is gone.

        That frees its name and ends the waits for it, even if it never attached.
        """
        for call in self._exits(await self.client.list(self.name, summary=True), status):
            await self.client._call(call)

    async def withdraw(self) -> bool:
        """Removes the source's declaration at this name. Gives whether there was one."""
        return await self.client.withdraw(self.name, source=self.declaration.source)
