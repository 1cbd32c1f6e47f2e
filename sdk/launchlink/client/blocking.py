"""The blocking client."""

from __future__ import annotations

import builtins
import contextlib
import os
import queue
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

import grpc
from typing_extensions import Self

from launchlink.client import calls
from launchlink.client.child import Child, Command
from launchlink.client.launches import Accepted, ExitNotice
from launchlink.client.own_launch import OwnLaunch
from launchlink.client.processes import EngineProcess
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
from launchlink.wire.dialer import Dialer
from launchlink.wire.retry import Retry, check_seconds

T = TypeVar("T")


class Client:
    """A connection to the service: at `address`, else LAUNCHLINK_ADDRESS, else the user's socket.

    Any call may raise InvalidInput, AccessDenied, Overloaded or ServiceError, and Unreachable once
    it has retried for `timeout` seconds. Threads may share one. A forked process needs its own.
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
        self._dialer = Dialer(self.address, credentials or Credentials.read(os.environ))
        self._process = os.getpid()
        self._closed = threading.Event()
        self._watches: set[Watch] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Also ends the watches of other threads."""
        if os.getpid() == self._process:  # In a fork, the connection is still its parent's.
            self._closed.set()
            for watch in self._watches.copy():
                watch.close()
            self._dialer.hang_up()

    def declare(
        self,
        name: str | Declaration,
        *wants: Want,
        source: str | None = None,
        next_start: bool = False,
        force: bool = False,
    ) -> Launch:
        """Replaces what this source wants at this name, until it is withdrawn.

        In place of the name and the source, it takes a listed declaration. Raises Conflict if
        another source requires otherwise; TooLate if a live engine took something else, unless this
        is for the `next_start`; and Rejected if every known engine would reject it, unless `force`.
        """
        declaration = calls.declaration_of(name, source, wants)
        stored = self._call(calls.declare(declaration, next_start, force))
        return Launch(declaration, self.address, *stored, client=self)

    def preview(
        self,
        name: str | Declaration,
        *wants: Want,
        source: str | None = None,
        after: Iterable[Declaration] = (),
    ) -> Preview:
        """What `declare` would meet and change once those in `after` were declared.

        It changes nothing.
        """
        return self._call(calls.preview(calls.declaration_of(name, source, wants), after))

    @contextlib.contextmanager
    def start(
        self,
        name: str,
        command: Command,
        *wants: Want,
        source: str = "start",
        env: Mapping[str, str] | None = None,
        **options: Any,
    ) -> Iterator[EngineProcess]:
        """Runs the command as the engine of this name, with a declaration that binds it alone.

        Leaving the block stops it. `env` is added to this process's variables, and `options` go to
        `subprocess.Popen`. Raises NameInUse, Conflict, or OSError if the command cannot be run.
        """
        inherited = {**os.environ, **(env or {})}
        launch = OwnLaunch(Declaration.of(fill(name, inherited), source, wants))
        launch.check(self.declarations(launch.name), self.list(launch.name, summary=True))
        child = Child(command, launch.variables(name, self.address, inherited), **options)
        engine = EngineProcess(self, launch, child)
        try:
            yield engine
        finally:
            if not engine._in_a_fork:  # One that calls `sys.exit` leaves the block too.
                engine.stop()

    def withdraw(self, name: str, source: str) -> bool:
        """Removes what the source declared at this name. Gives whether there was anything."""
        return self._call(calls.withdraw(name, source))

    def declarations(self, name: str = "") -> builtins.list[Declaration]:
        """Those at, above and below the name, oldest first."""
        return self._call(calls.declarations(name))

    def history(self, name: str = "") -> builtins.list[DeclarationChange | PastEngine]:
        """Changes of declarations at, above and below the name, and past engines, oldest first."""
        return self._call(calls.history(name))

    def exited(self, view: View, status: int) -> None:
        """Says that this incarnation's process is gone. A negative status is a signal."""
        self._call(calls.exited(view, status))

    def get(self, name: str, *, summary: bool = False, revision: int | None = None) -> View:
        """The engine's view or, given a revision, the last view of the incarnation of that time.

        Raises NotFound if there is none.
        """
        return self._call(calls.get(name, summary, revision))

    def list(self, name: str = "", *, summary: bool = False) -> builtins.list[View]:
        """The engines at and below the name, sorted."""
        return self._call(calls.views(name, summary))

    def watch(self, name: str = "", *, summary: bool = False) -> Generator[View, None, None]:
        """The current views at and below the name, then each change. It reconnects by itself.

        Raises Unreachable only if it never reached the service.
        """
        return self._views(Watch(self.timeout, name, summary))

    def ready(self, name: str, *, timeout: float | None = None, current: bool = False) -> View:
        """Waits for the engine of exactly this name; if `current`, for one that is not stale.

        Raises EngineEnded if it will not come, and NotReady after the timeout.
        """
        return self._wait(Wait(self.address, name, timeout=timeout, current=current))[0]

    def ready_under(
        self, name: str, count: int, *, timeout: float | None = None, current: bool = False
    ) -> builtins.list[View]:
        """Waits until this many at and below the name are ready and, if `current`, not stale.

        Raises EngineEnded once it is plain that too few will be, and NotReady after the timeout.
        """
        return self._wait(Wait(self.address, name, count, timeout=timeout, current=current))

    def _wait(self, wait: Wait, notice: ExitNotice | None = None) -> builtins.list[View]:
        inbox: queue.SimpleQueue[Message] = queue.SimpleQueue()
        messages: builtins.list[Message] = []
        with (
            self._listening(wait.watch(self.timeout), inbox.put),
            (notice or ExitNotice()).sent_to(inbox.put),
        ):
            while True:
                messages += [inbox.get() for _ in range(inbox.qsize())]
                verdict, messages = wait.verdict(messages), []
                if isinstance(verdict, Failed):
                    raise made_whole(verdict.error, self._whole(wait, summaries_in(verdict.error)))
                if isinstance(verdict, Ready):
                    if wait.confirms(verdict.views, whole := self._whole(wait, verdict.views)):
                        return [*whole.values()]
                else:
                    time.sleep(wait.rest)
                    with contextlib.suppress(queue.Empty):
                        messages.append(inbox.get(timeout=wait.sleep))

    @contextlib.contextmanager
    def _listening(self, watch: Watch, put: Callable[[Message], object]) -> Iterator[None]:
        def listen() -> None:
            try:
                for news in self._follow(watch):
                    put(news)
                put(LaunchlinkError(calls.CLOSED))
            except Exception as error:
                put(error)

        (thread := threading.Thread(target=listen, name="launchlink-wait", daemon=True)).start()
        try:
            yield
        finally:
            watch.close()
            thread.join()

    def _whole(self, wait: Wait, summaries: builtins.list[View]) -> dict[str, View]:
        """Up to the first that cannot be read."""
        views: dict[str, View] = {}
        with contextlib.suppress(NotFound, Unreachable):
            for call in wait.reads(summaries):
                views |= self._call(call)
        return views

    def _call(self, call: calls.Call[T]) -> T:
        retry = Retry(self.timeout)
        while self._is_open():
            try:
                if call.method.streams:
                    return call.read([*self._answers(call, retry)])
                with self._dialer.service() as (channel, token):
                    if call.needs_basis:
                        now = rpc.GET_REVISION.start(channel, calls.BASIS, retry.timeout, token)
                        call.request.basis.CopyFrom(now.basis)
                    return call.read(call.method.start(channel, call.request, retry.timeout, token))
            except LaunchlinkError as error:
                retry.check(call.explained(error))
            self._closed.wait(retry.pause())
        raise LaunchlinkError(calls.CLOSED)

    def _answers(self, call: calls.Call[Any], retry: Retry) -> Generator[Any, None, None]:
        with self._dialer.service() as (channel, token):
            answers = Silence(call.method.start(channel, call.request, None, token), retry.timeout)
            with answers.timed():
                yield from answers

    def _listing(self, name: str, summary: bool) -> Generator[View, None, None]:
        """As `list`, but each view as it comes. After a failure it goes on from the last name."""
        call, retry, last = calls.views(name, summary), Retry(self.timeout), ""
        while self._is_open():
            try:
                for view in calls.views_in(self._answers(call, retry)):
                    if view.name > last:
                        yield view
                        retry, last = Retry(self.timeout), view.name
                return
            except LaunchlinkError as error:
                retry.check(error)
            self._closed.wait(retry.pause())
        raise LaunchlinkError(calls.CLOSED)

    def _views(self, watch: Watch) -> Generator[View, None, None]:
        with contextlib.closing(self._follow(watch)) as told:
            for news in told:
                yield from news.views

    def _follow(self, watch: Watch) -> Generator[News, None, None]:
        self._watches.add(watch)
        try:
            while self._is_open() and not watch.closed.is_set():
                error = None
                try:
                    yield from self._stream(watch)
                except LaunchlinkError as failure:
                    error = failure
                pause = watch.broke(error)
                yield News(error=error)
                watch.closed.wait(pause)
        finally:
            self._watches.remove(watch)

    def _stream(self, watch: Watch) -> Generator[News, None, None]:
        with (
            self._dialer.service() as (channel, token),
            watch.reading(calls.WATCH.start(channel, watch.request, None, token)) as stream,
        ):
            try:
                yield from map(watch.feed, stream)
            except grpc.RpcError:
                if not watch.closed.is_set():  # Else the dialer would take it for a bad replica.
                    raise

    def _is_open(self) -> bool:
        if os.getpid() != self._process:
            raise LaunchlinkError("a Client cannot be used after a fork: make a new one")
        return not self._closed.is_set()


@dataclass(frozen=True, kw_only=True)
class Launch(Accepted):
    """A stored declaration, and the way to the engines that are started with its `env`."""

    client: Client = field(repr=False)

    def ready(self, *, timeout: float | None = None) -> View:
        """Waits for an engine of this name that attached later, or was declared these values.

        Raises EngineEnded, NotReady, or NotTaken if it becomes ready without the declaration.
        """
        wait = Wait(self.address, self.name, timeout=timeout, launcher=self)
        return self.client._wait(wait, self._notice)[0]

    def ready_under(self, count: int, *, timeout: float | None = None) -> list[View]:
        """Waits for this many such engines at and below the name. Raises as `ready`."""
        wait = Wait(self.address, self.name, count, timeout=timeout, launcher=self)
        return self.client._wait(wait, self._notice)

    def exited(self, status: int) -> None:
        """Says that the process which was started with `env` is gone.

        That frees its name and ends the waits for it, even if it never attached.
        """
        for call in self._exits(self.client.list(self.name, summary=True), status):
            self.client._call(call)

    def withdraw(self) -> bool:
        """Removes the source's declaration at this name. Gives whether there was one."""
        return self.client.withdraw(self.name, source=self.declaration.source)
