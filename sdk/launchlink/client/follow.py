"""The state of a watch across reconnects."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from launchlink.model.endings import ended
from launchlink.model.errors import (
    LaunchlinkError,
    Unauthenticated,
)
from launchlink.model.names import check_prefix
from launchlink.model.phases import Phase
from launchlink.model.view import View
from launchlink.wire.retry import Retry
from launchlink.wire.v1 import service_pb2 as pb
from launchlink.wire.views import decode_view

# How long an established watch bears with bad credentials: their files may be changing just then.
_ROTATION = 2.0


class Follower:
    """Turns streams that each start over into one sequence of changes.

    It gives up if the service is not reached within `patience`. Once reached, it never does.
    """

    outdated = False
    """The stream must be replaced now."""

    def __init__(self, patience: float, name: str, summary: bool) -> None:
        self.request = pb.WatchRequest(name=check_prefix(name), summary=summary)
        self.views: dict[str, View] = {}
        self.reached = self.synced = False
        self._denied: Retry | None = None
        self._retry = Retry(patience)
        self._stamps: dict[str, tuple[int, str, str, int]] = {}
        self._unconfirmed: set[str] = set()

    @contextlib.contextmanager
    def streaming(self, start: Callable[[float | None], Any]) -> Iterator[Any]:
        """One stream. `start` opens it, given its timeout."""
        stream = start(None)
        try:
            yield stream
        finally:
            stream.cancel()

    def feed(self, response: pb.WatchResponse) -> list[View]:
        """The views that this response changed."""
        if not self.reached:
            self.reached, self._retry = True, Retry(None)
        match response.WhichOneof("event"):
            case "view":
                sent = response.view
                name, stamp = (
                    sent.name,
                    (sent.revision, sent.epoch, sent.incarnation, sent.state.phase),
                )
                self._unconfirmed.discard(name)
                if self._stamps.get(name) == stamp:
                    return []
                self.views[name], self._stamps[name] = decode_view(sent), stamp
                return [self.views[name]]
            case "synced":
                self.synced, self._denied = True, None
                self._retry = Retry(None)
                gone, self._unconfirmed = sorted(self._unconfirmed), set()
                return [view for name in gone for view in self._vanish(name)]
            case "removed":
                return self._vanish(response.removed)
        return []

    def broke(self, error: LaunchlinkError | None) -> float:
        """Seconds to sleep before the next stream. Raises if there should be none."""
        if self.reached and isinstance(error, Unauthenticated):
            self._denied = self._denied or Retry(_ROTATION)
            if self._denied.expired:
                raise error from None
        elif error:
            self._retry.check(error)
        self._unconfirmed = set(self.views)
        return self._retry.pause()

    def forget(self, name: str) -> None:
        """The next stream yields this engine again, even if it has not changed."""
        self._stamps.pop(name, None)

    def _vanish(self, name: str) -> list[View]:
        view = self.views.pop(name, None)
        self._stamps.pop(name, None)
        if view is None or view.phase.ended:
            return []
        reason = "the service no longer knows this engine"
        return [ended(view, Phase.STOPPED, reason)]
