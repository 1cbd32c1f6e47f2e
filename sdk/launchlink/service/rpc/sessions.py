"""The stream that an engine holds for as long as it lives.

gRPC ends the session of an engine that does not answer its pings. But a proxy that speaks HTTP/2
answers them itself, so an engine behind one also beats, and its session is ended if it stops. Only
Python can send a beat, and a long call may hold the GIL, so this takes much longer than pings do.
"""

from __future__ import annotations

import asyncio
import contextlib
import copy
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from launchlink.model.errors import InvalidInput, LaunchlinkError, Replaced, Unavailable
from launchlink.service.security.access import Grant
from launchlink.service.state.mirror import Mirror
from launchlink.wire.status import reason_of
from launchlink.wire.v1 import service_pb2 as pb

# In leases. An engine may hold its GIL for the difference.
_BEAT_EVERY, _LONGEST_SILENCE = 2.0, 5.5


@dataclass(frozen=True)
class Link:
    """A call that streams both ways."""

    first: Any
    read: Callable[[], Awaitable[Any]]
    """The next request, or None at the end."""
    write: Callable[[Any], Awaitable[None]]
    counted: Callable[[Any], contextlib.AbstractContextManager[None]]
    """Counts a request toward its caller's load meanwhile."""


class EngineSession:
    def __init__(self, mirror: Mirror, name: str, incarnation: str, grant: Grant) -> None:
        self.grant = grant
        self._mirror = mirror
        self._name = name
        self._incarnation = incarnation
        self._lease = max(mirror.leases.length, 1)
        self._beats = False
        self._task = asyncio.current_task()
        self._ending: LaunchlinkError | None = None

    def end(self, why: LaunchlinkError) -> None:
        if self._task and not self._ending:
            self._ending = why
            self._task.cancel()

    async def serve(self, link: Link, report: Callable[[Any], Awaitable[None]]) -> None:
        leases, name = self._mirror.leases, self._name
        engine = self._mirror.registry.holder(name, self._incarnation)
        if earlier := leases.sessions.get(name):  # Its connection may be half open.
            earlier.end(Unavailable("the engine has opened another session"))
        leases.open(name, self)
        cut = True
        try:
            greeting = pb.SessionResponse(sequence=engine.acknowledged)
            greeting.declarations.extend(engine.view().declarations if engine.observes else ())
            greeting.beat_ms = round(_BEAT_EVERY * self._lease * 1000)
            await link.write(greeting)
            while (request := await self._read(link)) is not None:
                if request.pause:
                    cut = False
                    return
                if request.beat:
                    self._beats = True
                    continue
                response = await self._answer(link, report, request)
                del request  # Or an idle session would keep its last report in memory.
                await link.write(response)
        except asyncio.CancelledError:
            if not self._ending:
                raise
            raise copy.copy(self._ending) from None
        finally:
            leases.close(name, self, cut=cut)

    async def _read(self, link: Link) -> Any:
        if not (self._beats or link.first.beat):
            return await link.read()
        timer = asyncio.get_running_loop().call_later(_LONGEST_SILENCE * self._lease, self._give_up)
        try:
            return await link.read()
        finally:
            timer.cancel()

    def _give_up(self) -> None:
        self.end(Unavailable("the engine has stopped beating"))

    async def _answer(
        self, link: Link, report: Callable[[Any], Awaitable[None]], request: pb.SessionRequest
    ) -> pb.SessionResponse:
        try:
            with link.counted(request):
                await report(request)
        except (Replaced, Unavailable):
            raise
        except LaunchlinkError as error:
            # Only this reason makes an engine shorten its report.
            reason = pb.REASON_INVALID if isinstance(error, InvalidInput) else reason_of(error)[0]
            return pb.SessionResponse(refusal=reason, why=str(error)[:1000])
        return pb.SessionResponse(sequence=request.sequence)
