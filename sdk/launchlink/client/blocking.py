"""The blocking client."""

from __future__ import annotations

import builtins
import contextlib
import os
import threading
from collections.abc import Generator
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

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
from launchlink.wire.dialer import Dialer
from launchlink.wire.retry import Retry

T = TypeVar("T")


class Client:
    """`AsyncClient`, blocking. Threads may share one; a forked process needs its own."""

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
        self, name: str, *wants: Feature | Fields, source: str, next_start: bool = False
    ) -> Launch:
        accepted = self._call(calls.declare(self.address, name, source, wants, next_start))
        return Launch(**vars(accepted), client=self)

    def withdraw(self, name: str, source: str) -> bool:
        return self._call(calls.withdraw(name, source))

    def declarations(self, name: str = "") -> builtins.list[Declaration]:
        return self._call(calls.declarations(name))

    def exited(self, view: View, status: int) -> None:
        self._call(calls.exited(view, status))

    def get(self, name: str, *, summary: bool = False) -> View:
        return self._call(calls.get(name, summary))

    def list(self, name: str = "", *, summary: bool = False) -> builtins.list[View]:
        return self._call(calls.views(name, summary))

    def watch(self, name: str = "", *, summary: bool = False) -> Generator[View, None, None]:
        return self._follow(Follower(self.timeout, name, summary))

    def ready(self, name: str, *, timeout: float | None = None) -> View:
        return self._wait(name, None, timeout)[0]

    def ready_under(
        self, name: str, count: int, *, timeout: float | None = None
    ) -> builtins.list[View]:
        return self._wait(name, count, timeout)

    def _wait(
        self,
        name: str,
        count: int | None,
        timeout: float | None,
        launch: calls.Accepted | None = None,
    ) -> builtins.list[View]:
        wait = Wait(self.timeout, name, count, timeout, launch)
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
class Launch(calls.Accepted):
    """`AsyncLaunch`, blocking."""

    client: Client = field(repr=False)

    def ready(self, *, timeout: float | None = None) -> View:
        return self.client._wait(self.name, None, timeout, self)[0]

    def ready_under(self, count: int, *, timeout: float | None = None) -> list[View]:
        return self.client._wait(self.name, count, timeout, self)

    def exited(self, status: int) -> None:
        for call in self.exits(self.client.list(self.name, summary=True), status):
            self.client._call(call)

    def withdraw(self) -> bool:
        return self.client.withdraw(self.name, source=self.declaration.source)
