"""The state of a watch across reconnects."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from launchlink.model.endings import ended
from launchlink.model.errors import LaunchlinkError, Unauthenticated
from launchlink.model.names import check_prefix
from launchlink.model.phases import Phase
from launchlink.model.view import View
from launchlink.wire.retry import Retry
from launchlink.wire.v1 import service_pb2 as pb
from launchlink.wire.views import decode_view

# How long an established watch bears with bad credentials: their files may be changing just then.
_ROTATION = 2.0


class News(NamedTuple):
    """What one response, or the end of a stream, has told."""

    views: Sequence[View] = ()
    """Those that have changed."""
    listed: bool = False
    """The stream is up, and has named every engine."""
    removed: bool = False
    """The service no longer knows the engines of these views."""
    error: LaunchlinkError | None = None
    """Why the stream broke."""


class Watch:
    """Turns streams that each start over into one sequence of changes.

    It gives up if the service is not reached within `patience`. Once reached, it never does.
    """

    def __init__(self, patience: float, name: str, summary: bool, judged: bool = False) -> None:
        self.request = pb.WatchRequest(name=check_prefix(name), summary=summary, judged=judged)
        self.closed = threading.Event()
        self._stream: Any = None
        self._reached = self._listed = False
        self._denied: Retry | None = None
        self._retry = Retry(patience)
        self._views: dict[str, View] = {}
        self._stamps: dict[str, tuple[int, str, str, int]] = {}
        self._unconfirmed: set[str] = set()

    def close(self) -> None:
        """Any thread may call this."""
        self.closed.set()
        if stream := self._stream:
            stream.cancel()

    @contextlib.contextmanager
    def reading(self, stream: Any) -> Iterator[Any]:
        """Cancels the stream at the end, or as soon as the watch is closed."""
        self._stream = stream
        try:
            if self.closed.is_set():
                stream.cancel()
            yield stream
        finally:
            stream.cancel()

    def feed(self, response: pb.WatchResponse) -> News:
        if not self._reached:
            self._reached, self._retry = True, Retry(None)
        match response.WhichOneof("event"):
            case "view":
                sent = response.view
                name = sent.name
                stamp = sent.revision, sent.epoch, sent.incarnation, sent.state.phase
                self._unconfirmed.discard(name)
                if self._stamps.get(name) != stamp:
                    self._views[name], self._stamps[name] = decode_view(sent), stamp
                    return News([self._views[name]], self._listed)
            case "synced":
                self._listed, self._denied, self._retry = True, None, Retry(None)
                gone, self._unconfirmed = sorted(self._unconfirmed), set()
                return self._remove(gone)
            case "removed":
                return self._remove([response.removed])
        return News(listed=self._listed)

    def broke(self, error: LaunchlinkError | None) -> float:
        """Seconds to sleep before the next stream. Raises if there should be none."""
        if self.closed.is_set():
            return 0
        if self._reached and isinstance(error, Unauthenticated):
            self._denied = self._denied or Retry(_ROTATION)
            if self._denied.expired:
                raise error from None
        elif error:
            self._retry.check(error)
        self._listed, self._unconfirmed = False, set(self._views)
        return self._retry.pause()

    def _remove(self, names: Sequence[str]) -> News:
        last = []
        for name in names:
            self._stamps.pop(name, None)
            if (view := self._views.pop(name, None)) and not view.phase.ended:
                last.append(ended(view, Phase.STOPPED, "the service no longer knows this engine"))
        return News(last, self._listed, removed=True)
