"""The stream that an engine holds to the service."""

from __future__ import annotations

import contextlib
import math
import queue
import time
from collections.abc import Callable, Iterator
from typing import Any

from launchlink.model.errors import InvalidInput, LaunchlinkError, ServiceError
from launchlink.wire import rpc
from launchlink.wire.v1 import service_pb2 as pb

# gRPC's pings find a dead connection much sooner. This is for a service that hangs.
_ANSWER_WITHIN = 60.0


class Ended(Exception):
    """The service ended the stream, and gave no error."""


class Session:
    """gRPC's own threads answer the service's pings, so it outlasts a lease with the GIL held."""

    def __init__(self, channel: Any, token: Any, on_end: Callable[[], None]) -> None:
        self._requests: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._asked = math.inf
        method = channel.stream_stream(
            rpc.SESSION.path, response_deserializer=pb.SessionResponse.FromString
        )
        self._stream = method(self._sending(), metadata=token)
        self._stream.add_done_callback(lambda _: on_end())

    @property
    def ended(self) -> bool:
        return bool(self._stream.done())

    @property
    def proxied(self) -> bool:
        """Known after the first answer. The service sends no header, and a proxy adds some."""
        return bool(self._stream.initial_metadata())

    def ask(self, request: pb.SessionRequest) -> pb.SessionResponse:
        """Raises the service's refusal, or why the stream ended."""
        rpc.SESSION.check_size(len(payload := request.SerializeToString()))
        self._requests.put(payload)
        self._asked = time.monotonic()
        response = self.receive()
        self._asked = math.inf
        if response.refusal:
            kind: type[LaunchlinkError]
            kind = InvalidInput if response.refusal == pb.REASON_INVALID else ServiceError
            raise kind(response.why)
        return response

    def receive(self) -> pb.SessionResponse:
        response: pb.SessionResponse | None = next(self._stream, None)
        if response is None:
            raise Ended
        return response

    def beat(self) -> None:
        """Shows that the engine runs, even through a proxy that answers the pings for it."""
        self._requests.put(pb.SessionRequest(beat=True).SerializeToString())

    def pause(self) -> None:
        with contextlib.suppress(Ended):
            self.ask(pb.SessionRequest(pause=True))

    def close(self) -> None:
        self._requests.put(None)
        self._stream.cancel()

    def _sending(self) -> Iterator[bytes]:
        """gRPC runs this on a thread of its own, which so can keep the time too."""
        while time.monotonic() < self._asked + _ANSWER_WITHIN:
            with contextlib.suppress(queue.Empty):
                if (payload := self._requests.get(timeout=_ANSWER_WITHIN / 4)) is None:
                    return
                yield payload
        self._stream.cancel()
