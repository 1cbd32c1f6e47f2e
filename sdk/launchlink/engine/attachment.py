"""One incarnation's connection to the service.

It uses the blocking API on a thread of its own, because building an engine blocks its event loop.
"""

from __future__ import annotations

import logging
import secrets
import threading
import time
from collections.abc import Iterable, Mapping
from typing import Any

from launchlink.engine.settings import Settings
from launchlink.model.declarations import Declaration
from launchlink.model.errors import (
    InvalidInput,
    LaunchlinkError,
    NameInUse,
    Overloaded,
    Replaced,
    SourcesMissing,
    Unreachable,
)
from launchlink.model.resolution import Resolution
from launchlink.model.view import State
from launchlink.wire import rpc
from launchlink.wire.declarations import decode_declaration, encode_declaration
from launchlink.wire.dialer import Dialer
from launchlink.wire.report import REPORT, ResolutionEncoder, drop_fields, drop_long_text
from launchlink.wire.retry import Retry
from launchlink.wire.state import encode_state
from launchlink.wire.v1 import service_pb2 as pb
from launchlink.wire.v1 import view_pb2

log = logging.getLogger("launchlink")

_CALL_TIMEOUT = 5.0
# The longest that a service in trouble can delay an engine's exit.
_FAREWELL = 2.0


class Attachment:
    """Once it has started, nothing that the service does can harm the engine."""

    def __init__(self, settings: Settings, state: State, namespaces: Mapping[str, str]) -> None:
        self._settings = settings
        self._encoder = ResolutionEncoder(namespaces)
        self._request = pb.AttachRequest(
            name=settings.name,
            incarnation=secrets.token_hex(16),
            launch_id=settings.launch_id,
            kind=state.kind,
            version=state.version,
            expect=settings.expect,
        )
        self._dialer = Dialer(settings.address, settings.credentials)
        self._changed = threading.Condition()
        self._latest: tuple[view_pb2.EngineState, Resolution] | None = None
        self._sequence = self._acknowledged = 0
        self._closed = False

    @property
    def name(self) -> str:
        return self._request.name

    def attach(self) -> tuple[Declaration, ...]:
        """Waits for the service, the name and the expected sources, then seals. Else raises."""
        try:
            self._attach_in_time()
        except BaseException:
            self._dialer.hang_up()
            raise
        return tuple(map(decode_declaration, self._request.resume.declarations))

    def inherit(self, declarations: Iterable[Declaration]) -> None:
        """In place of `attach`, for a restored engine. Its first report attaches it."""
        self._request.resume.CopyFrom(pb.Seal(declarations=map(encode_declaration, declarations)))

    def start(self) -> None:
        self._closed = False
        self._thread = threading.Thread(target=self._keep_up, name="launchlink", daemon=True)
        self._thread.start()

    def report(self, state: State, resolution: Resolution) -> None:
        """Returns at once. Only the latest state is sent."""
        with self._changed:
            self._latest = encode_state(state), resolution  # A bad state fails its caller.
            self._sequence += 1
            self._changed.notify_all()

    def flush(self, timeout: float = _FAREWELL) -> bool:
        """Whether the service has the latest state, after waiting for that."""
        with self._changed:
            self._changed.wait_for(lambda: self._closed or not self._behind(), timeout)
            return not self._behind()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        self._dialer.hang_up()
        self._thread.join(_FAREWELL)

    def _identity(self) -> dict[str, Any]:
        return {"name": self.name, "incarnation": self._request.incarnation}

    def _behind(self) -> bool:
        return self._acknowledged < self._sequence

    def _attach_in_time(self) -> None:
        retry = Retry(self._settings.timeout)
        quiet, told = Retry(1.0), None
        while True:
            try:
                return self._attach()
            except (Unreachable, Overloaded, NameInUse, SourcesMissing) as error:
                if retry.expired:
                    raise
                if quiet.expired and told is not type(error):
                    told = type(error)
                    log.warning("launchlink waits up to %g s: %s", self._settings.timeout, error)
            time.sleep(retry.pause())

    def _attach(self) -> None:
        try:
            response = self._call(rpc.ATTACH, self._request)
        except Replaced:
            if self._request.resume.epoch or self.name != self._settings.name:
                raise
            # Another copy of the same snapshot has the name.
            self._request.name += f"-{self._request.incarnation[:8]}"
            response = self._call(rpc.ATTACH, self._request)
        self._request.resume.CopyFrom(response.seal)  # For the day on which the store is lost.

    def _keep_up(self) -> None:
        outage: Retry | None = None
        while not self._closed:
            try:
                self._exchange()
            except Replaced:
                log.warning("launchlink: %s was replaced; it serves on unlisted", self.name)
                break
            except LaunchlinkError as error:
                if not outage and not self._closed:
                    log.warning("launchlink: serving on, and reporting later: %s", error)
                outage = outage or Retry(None)
                with self._changed:
                    self._changed.wait_for(lambda: self._closed, outage.pause())
            else:
                outage = None
                with self._changed:
                    self._changed.wait_for(lambda: self._closed or self._behind(), self._lease / 4)
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        self._dialer.hang_up()

    def _exchange(self) -> None:
        try:
            if self._behind():
                acknowledged = self._send()
            else:
                acknowledged = self._call(rpc.RENEW, pb.RenewRequest(**self._identity())).sequence
        except Replaced:  # Or merely unknown to a new store. Only Attach can tell.
            self._attach()
            acknowledged = 0
        with self._changed:
            self._acknowledged = acknowledged
            self._changed.notify_all()

    def _send(self) -> int:
        with self._changed:
            assert self._latest
            sequence, (state, resolution) = self._sequence, self._latest
        request = REPORT.request(**self._identity(), sequence=sequence, state=state)
        request.resolution = self._encoder.encode(resolution)
        # If it is too large, its phase, outcomes and KV description still matter.
        for shorten in (drop_fields, drop_long_text):
            try:
                self._call(REPORT, request)
                return sequence
            except InvalidInput as error:
                shorten(request, error)
        self._call(REPORT, request)
        return sequence

    def _call(self, method: rpc.Rpc[Any, Any], request: Any) -> Any:
        with self._dialer.service() as (channel, token):
            response = method.start(channel, request, _CALL_TIMEOUT, token)
        self._lease: float = response.lease_ms / 1000
        return response
