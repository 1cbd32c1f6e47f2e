"""One incarnation's connection to the service.

It uses the blocking API on a thread of its own, because building an engine blocks its event loop.
"""

from __future__ import annotations

import contextlib
import logging
import os
import secrets
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

from launchlink.model.declarable import Declarable
from launchlink.model.declarations import Declaration
from launchlink.model.errors import (
    AccessDenied,
    InvalidInput,
    NameInUse,
    Overloaded,
    Replaced,
    ServiceError,
    SourcesMissing,
    Unreachable,
)
from launchlink.model.notices import Notice, NoticeCode
from launchlink.model.resolution import Resolution
from launchlink.model.state import State
from launchlink.runtime.errors import reason_for
from launchlink.runtime.reporter import OnDeclarations, Reporter
from launchlink.runtime.session import Session
from launchlink.runtime.settings import Settings
from launchlink.wire import rpc
from launchlink.wire.declarations import decode_declaration, encode_declaration
from launchlink.wire.dialer import Dialer
from launchlink.wire.report import ResolutionEncoder, drop_fields, drop_long_text
from launchlink.wire.retry import Retry, as_timeout
from launchlink.wire.state import encode_state
from launchlink.wire.v1 import service_pb2 as pb

log = logging.getLogger("launchlink")

# A service that is slow to answer, or says that it is busy, is there. A boot waits this much longer
# for it than LAUNCHLINK_TIMEOUT says.
_BUSY = 120.0
_ASK_FOR_NAME_EVERY = 2.5
_FORK_PATIENCE = 0.5
_OPEN_WITHIN = 1.0
# A token that stays refused is tried less often.
_QUICK_TRIES, _REFUSED_PAUSE = 10, 10.0
# The engine pings a little more often than the service, and waits as long for the answer.
PINGS = {
    "grpc.keepalive_time_ms": 3000,
    "grpc.keepalive_timeout_ms": 6000,
    "grpc.http2.ping_timeout_ms": 6000,
    # The time to connect. That takes seconds when a whole fleet connects at once.
    "grpc.min_reconnect_backoff_ms": 5000,
}
# The longest that a service in trouble can delay an engine's exit.
_FAREWELL = 2.0


class ServiceReporter(Reporter):
    def __init__(
        self,
        settings: Settings,
        state: State,
        namespaces: Mapping[str, str],
        on_declarations: OnDeclarations = lambda _: None,
        declarable: Declarable | None = None,
    ) -> None:
        self._settings = settings
        self._observes = state.mode == "observe"
        self._on_declarations = on_declarations
        self._encoder = ResolutionEncoder(namespaces, declarable)
        self._request = pb.AttachRequest(
            name=settings.name,
            incarnation=secrets.token_hex(16),
            launch_id=settings.launch_id,
            kind=state.kind,
            version=state.version,
            expect=settings.expect,
            observe=self._observes,
        )
        self._dialer = Dialer(settings.address, settings.credentials, **PINGS)
        self._changed = threading.Condition()
        self._latest: tuple[State, Resolution] | None = None
        self._sequence = self._acknowledged = 0
        self._closed = False
        self._displaced = False
        self._failures = 0  # In a row.
        self._forks = 0  # Under way.
        self._left = False  # Whether it has hung up because of those forks.
        self._session: Session | None = None
        self._was_open = False
        self._beats = False  # From when it first meets a proxy.

    @property
    def name(self) -> str:
        return self._request.name

    def attach(self) -> tuple[Declaration, ...]:
        """Waits for the service, the name and the expected sources, then seals. Else raises."""
        if self._observes:  # It attaches in the background.
            return ()
        try:
            self._attach_in_time()
        except BaseException:
            self._dialer.hang_up()
            raise
        return tuple(map(decode_declaration, self._request.resume.declarations))

    def inherit(self, declarations: Iterable[Declaration]) -> None:
        if not self._observes:
            sealed = map(encode_declaration, declarations)
            self._request.resume.CopyFrom(pb.Seal(declarations=sealed))

    def start(self) -> None:
        self._closed = False
        self._thread = threading.Thread(target=self._keep_up, name="launchlink", daemon=True)
        self._thread.start()
        _running.add(self)

    def await_session(self) -> None:
        """Until it is open, a long call that holds the GIL would cost the engine its lease."""
        with self._changed:
            self._changed.wait_for(lambda: self._session or self._closed, _OPEN_WITHIN)

    def report(self, state: State, resolution: Resolution) -> None:
        """Returns at once. Only the latest state is sent."""
        with self._changed:
            self._latest = state, resolution
            self._sequence += 1
            self._changed.notify_all()

    def flush(self, timeout: float) -> bool:
        with self._changed:
            self._changed.wait_for(self._needs_no_wait, as_timeout(timeout))
            return not self._behind()

    def close(self) -> None:
        def done() -> bool:
            return self._needs_no_wait() or bool(self._observes and self._failures)

        with self._changed:
            self._changed.wait_for(done, _FAREWELL)
            _running.discard(self)
            self._closed = True
            self._changed.notify_all()
        self._dialer.hang_up()
        self._thread.join(_FAREWELL)

    def before_fork(self) -> None:
        """Hangs up until the fork is over. The service allows a whole lease for that.

        A child would keep the socket open after its parent's death. And gRPC does not prepare a
        child for calls of its own while a call is under way.
        """
        with self._changed:
            self._forks += 1
            self._changed.notify_all()
            if session := self._session:
                self._left = self._changed.wait_for(lambda: not self._session, _FORK_PATIENCE)
                session.close()  # If the service does not answer, no later fork waits for it.

    def after_fork(self) -> None:
        with self._changed:
            self._forks = max(0, self._forks - 1)
            self._changed.notify_all()
            if self._left and not self._forks:
                self._left = False
                self.await_session()

    def _needs_no_wait(self) -> bool:
        unreached = self._observes and self._failures and not self._was_open
        return bool(self._closed or self._displaced or unreached or not self._behind())

    def _behind(self) -> bool:
        return self._acknowledged < self._sequence

    def _attach_in_time(self) -> None:
        """An attempt that a busy service holds up counts for a second at most."""
        retry, limit = Retry(None), Retry(self._settings.timeout + _BUSY)
        waited, told = 0.0, None
        while True:
            start = time.monotonic()
            try:
                return self._attach()
            except (Unreachable, Overloaded, NameInUse, SourcesMissing) as error:
                if counts := not isinstance(error, Overloaded):
                    waited += min(time.monotonic() - start, 1.0)
                if limit.expired or (counts and waited >= self._settings.timeout):
                    raise
                if waited > 1 and told is not type(error):
                    told = type(error)
                    log.warning("launchlink waits up to %g s: %s", self._settings.timeout, error)
            time.sleep(pause := retry.pause())
            if counts:
                waited += pause

    def _attach(self) -> None:
        try:
            response = self._call_attach()
        except (NameInUse, Replaced) as error:
            # Only an engine that observes, or a restored copy, takes another name.
            copy = self._request.HasField("resume") and not self._request.resume.epoch
            yields = isinstance(error, NameInUse) if self._observes else copy
            if not yields or self.name != self._settings.name:
                raise
            self._request.name += f"-{self._request.incarnation[:8]}"
            try:
                response = self._call_attach()
            except AccessDenied:  # A pod's token covers no other name, so it waits for its own.
                self._request.name = self._settings.name
                raise error from None
            log.warning("launchlink: %s is taken, so this is %s", self._settings.name, self.name)
        if not self._observes:
            # Kept in order to attach again if the service loses its store.
            self._request.resume.CopyFrom(response.seal)

    def _call_attach(self) -> pb.AttachResponse:
        with self._dialer.service() as (channel, token):
            response: pb.AttachResponse = rpc.ATTACH.start(channel, self._request, _BUSY, token)
        return response

    def _keep_up(self) -> None:
        """Holds one session after another."""
        known = bool(self._request.resume.epoch)  # Whether it has reached the service.
        self._retry, self._failures = Retry(None), 0
        while self._await_turn():
            pause = 0.0
            try:
                if not known:
                    self._attach()
                    known, self._displaced = True, False
                self._hold_session()
            except Replaced:  # It may only be unknown to a new store. Attaching again will tell.
                if known and self._has_ended():
                    break
                if not (known or self._displaced):
                    log.warning("launchlink: %s was replaced; it serves on unlisted", self.name)
                self._displaced, known = not known, False
                if self._displaced:
                    pause = _ASK_FOR_NAME_EVERY
            except Exception as error:
                pause = self._failed(error)
            if self._forks:
                self._dialer.hang_up()
            with self._changed:
                self._session = None
                self._changed.notify_all()
                self._changed.wait_for(lambda: self._closed, pause)
            if self._displaced and self._has_ended():
                break
        with self._changed:
            self._closed, self._session = True, None
            self._changed.notify_all()
        self._dialer.hang_up()

    def _await_turn(self) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._closed or not self._forks)
            return not self._closed

    def _has_ended(self) -> bool:
        return bool(self._latest and self._latest[0].phase.ended)

    def _failed(self, error: Exception) -> float:
        """Seconds to wait. One failure is not worth a line: a balancer cuts connections at will."""
        self._failures += 1
        worth_a_line = 2 if self._was_open else 1
        if self._failures == worth_a_line and not self._closed:
            log.warning("launchlink: the engine goes on, and reports later: %s", reason_for(error))
        refused = isinstance(error, AccessDenied) and self._failures > _QUICK_TRIES
        return _REFUSED_PAUSE if refused else self._retry.pause()

    def _hold_session(self) -> None:
        with (
            self._dialer.service() as (channel, token),
            contextlib.closing(Session(channel, token, self._wake)) as session,
        ):
            incarnation = self._request.incarnation
            hello = pb.SessionRequest(name=self.name, incarnation=incarnation, beat=self._beats)
            greeting = session.ask(hello)
            beat_every = None
            if greeting.beat_ms and (self._beats or session.proxied):
                self._beats, beat_every = True, greeting.beat_ms / 1000
                session.beat()
            if self._observes:
                self._on_declarations(tuple(map(decode_declaration, greeting.declarations)))
            self._session, self._was_open = session, True
            self._acknowledge(greeting.sequence)
            while not self._closed:
                if session.ended:
                    session.receive()  # Raises the reason.
                if self._forks:
                    return session.pause()
                try:
                    if self._behind():
                        self._acknowledge(self._send(session))
                except (InvalidInput, ServiceError) as refusal:
                    # The report is tried again only when the pause is over.
                    self._await_news(session, self._failed(refusal), reports=False)
                else:
                    if not self._await_news(session, beat_every, reports=True):
                        session.beat()
        return None

    def _await_news(self, session: Session, seconds: float | None, *, reports: bool) -> bool:
        """Whether there was any in time. A new state counts only with `reports`."""

        def news() -> bool:
            due = reports and self._behind()
            return bool(due or self._closed or self._forks or session.ended)

        with self._changed:
            return self._changed.wait_for(news, seconds)

    def _wake(self) -> None:
        with self._changed:
            self._changed.notify_all()

    def _acknowledge(self, sequence: int) -> None:
        self._retry, self._failures = Retry(None), 0
        with self._changed:
            self._acknowledged = sequence
            self._changed.notify_all()

    def _send(self, session: Session) -> int:
        with self._changed:
            assert self._latest
            sequence, (state, resolution) = self._sequence, self._latest
        if self._observes and self.name != self._settings.name:
            text = f"{self._settings.name} was taken, so what is declared there has no receipts"
            state = replace(state, notices=(*state.notices, Notice(text, NoticeCode.NAME_TAKEN)))
        request = pb.SessionRequest(sequence=sequence, state=encode_state(state))
        request.fields, request.changes = self._encoder.encode(resolution)
        # If it is too large, its phase, outcomes and KV description still matter.
        for shorten in (drop_fields, drop_long_text):
            try:
                return session.ask(request).sequence
            except InvalidInput as error:
                shorten(request, error)
        return session.ask(request).sequence


_running: set[ServiceReporter] = set()


def _for_each(step: Callable[[ServiceReporter], None]) -> Callable[[], None]:
    def run() -> None:
        for attachment in _running.copy():
            step(attachment)

    return run


os.register_at_fork(
    before=_for_each(ServiceReporter.before_fork),
    after_in_parent=_for_each(ServiceReporter.after_fork),
    after_in_child=_running.clear,
)
