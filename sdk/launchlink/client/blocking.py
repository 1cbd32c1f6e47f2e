"""The blocking client."""

from __future__ import annotations

import builtins
import contextlib
import os
import threading
from collections.abc import Generator, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

from typing_extensions import Self

from launchlink.client import calls
from launchlink.client.child import Child, Command
from launchlink.client.follow import Follower
from launchlink.client.launches import Accepted, Handed
from launchlink.client.processes import EngineProcess
from launchlink.client.waiting import Wait
from launchlink.model.client_errors import EngineEnded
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
from launchlink.wire.retry import Retry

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
        self.timeout = calls.check_timeout(timeout)
        self._dialer = Dialer(self.address, credentials or Credentials.read(os.environ))
        self._process = os.getpid()
        self._closed = threading.Event()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Also ends the watches of other threads."""
        self._closed.set()
        if os.getpid() == self._process:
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

    def preview(self, name: str | Declaration, *wants: Want, source: str | None = None) -> Preview:
        """What `declare` would meet and change. It changes nothing."""
        return self._call(calls.preview(calls.declaration_of(name, source, wants)))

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
        launch = Handed(Declaration.of(fill(name, inherited), source, wants), self.address, "", 0)
        launch.check(self.declarations(launch.name), self.list(launch.name, summary=True))
        child = Child(command, launch.variables(name, inherited), **options)
        engine = EngineProcess(self, launch, child)
        try:
            yield engine
        finally:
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
        return self._follow(Follower(self.timeout, name, summary))

    def ready(self, name: str, *, timeout: float | None = None, current: bool = False) -> View:
        """Waits for the engine of exactly this name; if `current`, for one that is not stale.

        Raises EngineEnded if it will not come, and NotReady after the timeout.
        """
        return self._wait(name, None, timeout, current=current)[0]

    def ready_under(
        self, name: str, count: int, *, timeout: float | None = None, current: bool = False
    ) -> builtins.list[View]:
        """Waits until this many at and below the name are ready and, if `current`, not stale.

        Raises EngineEnded once it is plain that too few will be, and NotReady after the timeout.
        """
        return self._wait(name, count, timeout, current=current)

    def _wait(
        self,
        name: str,
        count: int | None,
        timeout: float | None,
        launch: Accepted | None = None,
        current: bool = False,
    ) -> builtins.list[View]:
        wait = Wait(self.timeout, name, count, timeout, launch, current)
        try:
            with contextlib.closing(self._follow(wait)) as enough:
                for _ in enough:
                    whole = self._whole(wait.ready)
                    if wait.confirms(whole):
                        return [view for view in whole.values() if view]
        except EngineEnded as ended:
            view = (self._whole([ended.view.name]))[ended.view.name]
            if view and (view.incarnation, view.phase) == (
                ended.view.incarnation,
                ended.view.phase,
            ):
                ended.view = view
            raise
        raise LaunchlinkError(calls.CLOSED)

    def _whole(self, names: builtins.list[str]) -> dict[str, View | None]:
        """None for each from the first that cannot be read."""
        views: dict[str, View | None] = dict.fromkeys(names)
        with contextlib.suppress(NotFound, Unreachable):
            for name in names:
                views[name] = self.get(name)
        return views

    def _call(self, call: calls.Call[T]) -> T:
        retry = Retry(self.timeout)
        while self._is_open():
            try:
                with self._dialer.service() as (channel, token):
                    if call.needs_basis:
                        now = rpc.GET_REVISION.start(channel, calls.BASIS, retry.timeout, token)
                        call.request.basis.CopyFrom(now.basis)
                    answer = call.method.start(channel, call.request, retry.timeout, token)
                    return call.read([*answer] if call.method.streams else answer)
            except LaunchlinkError as error:
                retry.check(call.explained(error))
            self._closed.wait(retry.pause())
        raise LaunchlinkError(calls.CLOSED)

    def _follow(self, follower: Follower) -> Generator[View, None, None]:
        while self._is_open():
            try:
                yield from self._stream(follower)
                pause = follower.broke(None)
            except LaunchlinkError as error:
                pause = 0 if self._closed.is_set() else follower.broke(error)
            self._closed.wait(pause)

    def _stream(self, follower: Follower) -> Generator[View, None, None]:
        with self._dialer.service(watching=True) as (channel, token):
            start = partial(rpc.WATCH.start, channel, follower.request, metadata=token)
            with follower.streaming(start) as stream:
                for response in stream if self._is_open() else ():
                    yield from follower.feed(response)
                    if follower.outdated:
                        return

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
        return self.client._wait(self.name, None, timeout, self)[0]

    def ready_under(self, count: int, *, timeout: float | None = None) -> list[View]:
        """Waits for this many such engines at and below the name. Raises as `ready`."""
        return self.client._wait(self.name, count, timeout, self)

    def exited(self, status: int) -> None:
        """Says that the process which was started with `env` is gone.

        That frees its name and ends the waits for it, even if it never attached.
        """
        for call in self._exits(self.client.list(self.name, summary=True), status):
            self.client._call(call)

    def withdraw(self) -> bool:
        """Removes the source's declaration at this name. Gives whether there was one."""
        return self.client.withdraw(self.name, source=self.declaration.source)
