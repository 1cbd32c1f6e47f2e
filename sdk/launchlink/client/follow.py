"""The state of a watch across reconnects, and of the waits that are built on one."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from launchlink.model.errors import (
    EngineEnded,
    InvalidInput,
    LaunchlinkError,
    NotReady,
    Unauthenticated,
)
from launchlink.model.names import check_name, check_prefix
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

    def __init__(
        self, patience: float, name: str, summary: bool, timeout: float | None = None
    ) -> None:
        self.request = pb.WatchRequest(name=check_prefix(name), summary=summary)
        self.views: dict[str, View] = {}
        self.synced = False
        self._denied: Retry | None = None
        self.overall = Retry(timeout)
        self._retry = Retry(patience if timeout is None else min(patience, timeout))
        self._stamps: dict[str, tuple[int, str, str]] = {}
        self._unconfirmed: set[str] = set()

    def feed(self, response: pb.WatchResponse) -> list[View]:
        """The views that this response changed."""
        match response.WhichOneof("event"):
            case "view":
                sent = response.view
                name, stamp = sent.name, (sent.revision, sent.epoch, sent.incarnation)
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
        if self.synced and isinstance(error, Unauthenticated):
            self._denied = self._denied or Retry(_ROTATION)
            if self._denied.expired:
                raise error from None
        elif error:
            self._retry.check(error)
        self._unconfirmed = set(self.views)
        return self._retry.pause()

    def _vanish(self, name: str) -> list[View]:
        view = self.views.pop(name, None)
        self._stamps.pop(name, None)
        if view is None or view.phase.ended:
            return []
        reason = "the service no longer knows this engine"
        return [replace(view, phase=Phase.STOPPED, reason=reason, kv=None, metrics=())]


class Wait(Follower):
    """For the engine of exactly this name or, given a count, for that many below it."""

    def __init__(
        self,
        patience: float,
        name: str,
        count: int | None,
        timeout: float | None,
        counts: Callable[[View], bool] | None,
    ) -> None:
        if count is not None and count < 1:
            raise InvalidInput(f"count must be at least 1, not {count}")
        if timeout is not None and not timeout >= 0:
            raise InvalidInput(f"timeout must be a number of seconds, not {timeout}")
        super().__init__(patience, name if count else check_name(name), False, timeout)
        self._count = count
        self._timeout = timeout
        # With no launch to go by, an engine that had ended before the wait began is yesterday's.
        self._counts = counts or (lambda view: self.synced or not view.phase.ended)
        self._ready: dict[str, View] = {}

    def see(self, view: View) -> list[View]:
        """The ready views once there are enough, and none until then."""
        if self._count is None and view.name != self.request.name:
            return []
        self._ready.pop(view.name, None)
        if self._counts(view):
            if view.phase is Phase.READY:
                self._ready[view.name] = view
            elif view.phase.ended and self._count is None and view.name in self.views:
                raise EngineEnded(view)
        enough = len(self._ready) >= (self._count or 1)
        return [self._ready[name] for name in sorted(self._ready)] if enough else []

    def broke(self, error: LaunchlinkError | None) -> float:
        if self.synced and self.overall.expired:
            seen = [view for view in self.views.values() if self._counts(view)]
            raise NotReady(self.request.name, self._timeout or 0, seen) from None
        return super().broke(error)
