"""When a wait is over: its engines are ready, or it has become plain that they will not be.

A wait is a watch with no thread or timer of its own. When it has a reason to give up at a certain
time, it replaces its stream with one that times out then.
"""

from __future__ import annotations

import contextlib
import math
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from launchlink.client.calls import check_timeout
from launchlink.client.follow import Follower
from launchlink.client.launches import Accepted, EarlyExit
from launchlink.client.leaders import Leaders
from launchlink.model.client_errors import EngineEnded, NeverReady, NotReady
from launchlink.model.errors import InvalidInput, LaunchlinkError
from launchlink.model.names import check_name
from launchlink.model.phases import Phase
from launchlink.model.resolution import Origin, Outcome
from launchlink.model.view import View
from launchlink.wire.retry import Retry
from launchlink.wire.v1 import service_pb2 as pb

# Seconds for a lost engine to be heard again.
REVIVAL = 10.0
# Seconds for other engines to take the place of those that are gone. Kubernetes waits up to five
# minutes before it restarts a container.
REPLACEMENT = 360.0
# Seconds for the service to come back, in a wait that has no timeout.
OUTAGE = 60.0
# This many failed boots in a row are a crash loop.
CRASH_LOOP = 3


class Wait(Follower):
    """For the engine of exactly this name or, given a count, for that many at and below it."""

    def __init__(
        self,
        patience: float,
        name: str,
        count: int | None,
        timeout: float | None,
        launch: Accepted | None,
        current: bool,
    ) -> None:
        if count is not None and not (isinstance(count, int) and count >= 1):
            raise InvalidInput(f"count must be at least 1, not {count!r}")
        self._timeout = math.inf if timeout is None else check_timeout(timeout)
        super().__init__(min(patience, self._timeout), name if count else check_name(name), True)
        self.request.judged = self._only_current = current
        self._overall = Retry(timeout)
        self._count = count
        self._launch = launch
        self._early_exit = launch.unattached if launch and (count or 1) == 1 else EarlyExit()
        self._outage: Retry | None = None
        self._alarm = math.inf  # When the stream times out for the sake of `_give_up_at`.
        self._give_up_at = math.inf
        self._overdue = False
        self._listed = False  # This stream has listed every engine.
        # The engines that count, by name.
        self._ready: dict[str, View] = {}
        self._booting: dict[str, View] = {}
        self._stuck: dict[str, View] = {}  # Each with the view that says why it will not be ready.
        self._gone: dict[str, View] = {}  # The latest last.
        self._leaders = Leaders()
        self._failures: dict[str, int] = {}  # How many in a row.
        self._most_ready = 0

    @property
    def ready(self) -> list[str]:
        return sorted(self._ready)

    def confirms(self, whole: Mapping[str, View | None]) -> bool:
        """The watch has only summaries. Whether the whole views, read since, are still ready."""
        for name, view in whole.items():
            seen = self._ready[name].incarnation, Phase.READY
            if not view or (view.incarnation, view.phase) != seen or self._why_outdated(view):
                self._booting[name] = self._ready.pop(name)
                self.forget(name)
                self.outdated = True
        return self._ready.keys() == whole.keys()

    @contextlib.contextmanager
    def streaming(self, start: Callable[[float | None], Any]) -> Iterator[Any]:
        self._alarm, self.outdated, self._listed = self._give_up_at, False, False
        limits = (self._overall.timeout, Retry(self._alarm - time.monotonic()).timeout)
        timeout = min((limit for limit in limits if limit), default=None)
        with super().streaming(lambda _: start(timeout)) as stream:
            self._early_exit.interrupts.add(stream.cancel)
            try:
                yield stream
            finally:
                self._early_exit.interrupts.discard(stream.cancel)

    def feed(self, response: pb.WatchResponse) -> list[View]:
        """Nothing until enough engines are ready, and then any one of them."""
        for view in super().feed(response):
            if self._count or view.name == self.request.name:
                self._see(view)
        if response.HasField("synced"):
            self._listed = True
            for follower in self._leaders.followers:
                self._place(follower)
        if len(self._ready) >= (self._count or 1):
            return [next(iter(self._ready.values()))]
        if self._listed:
            self._outage = None
            self._judge()
        return []

    def broke(self, error: LaunchlinkError | None) -> float:
        if self._early_exit.final and self._early_exit.view:
            raise EngineEnded(self._early_exit.view) from None
        if self.reached and self._overall.expired:
            raise self._timed_out() from None
        if self.reached and error and self._timeout == math.inf:
            self._outage = self._outage or Retry(OUTAGE)
            if self._outage.expired:
                raise error from None
        if time.monotonic() >= self._give_up_at:
            self._give_up_at, self._overdue = math.inf, True  # The next listing decides.
        return super().broke(error)

    def _timed_out(self) -> NotReady:
        seen = [view for view in self.views.values() if self._counts(view)]
        others = (view for name, view in self.views.items() if name not in self._ready)
        live_first = sorted(others, key=lambda view: (not view.phase.live, view.name))
        missing = {view.name: self._why_missing(view) for view in live_first}
        return NotReady(self.request.name, self._timeout, seen, missing)

    def _why_missing(self, view: View) -> str:
        if view.phase.live and (why := self._why_outdated(view)):
            return why
        if view.phase.live and not self._counts(view):
            changes = ", ".join(map(str, view.pending))
            return "started before this launch" + f", and a restart would change {changes}" * bool(
                changes
            )
        if view.phase is Phase.READY:
            below = not self._count and view.name != self.request.name
            return "is only below that name" if below else "is a follower whose leader is not ready"
        tense = "is" if self._counts(view) else "was already"
        return f"{tense} {view.phase}" + f" ({view.reason})" * bool(view.reason)

    def _why_outdated(self, view: View) -> str:
        """Empty unless the wait is only for engines that run what is declared now."""
        if not self._only_current:
            return ""
        if view.stale:
            return f"is stale: a restart would change {', '.join(map(str, view.pending))}"
        required = (
            r for r in view.receipts if view.mode == "observe" and r.origin is Origin.REQUIRE
        )
        unmet = (r.field for r in required if r.outcome is not Outcome.APPLIED)
        return next((f"only observes, and lacks the required {key}" for key in unmet), "")

    def _counts(self, view: View) -> bool:
        if self._launch:
            return self._launch.counts(view)
        # An engine that had ended or was lost before the wait began is ignored.
        return self.synced or not (view.phase.ended or view.phase is Phase.LOST)

    def _see(self, view: View) -> None:
        name = view.name
        before, gone = self._remove(name), self._gone.pop(name, None)
        counts = self._counts(view) or bool(before and before.incarnation == view.incarnation)
        counts = counts and not self._why_outdated(view)
        for follower in self._leaders.see(view, counts=counts):
            self._place(follower)
        if not counts:
            return
        # A watch skips views, so the end of one incarnation may show only in the next.
        if before and before.incarnation != view.incarnation and view.previous:
            ending = view.previous
            ended = replace(before, phase=ending.phase, reason=ending.reason, kv=None, metrics=())
            self._note_failure(ended, ending.failures)
        if view.phase.ended or view.phase is Phase.LOST:
            self._gone[name] = view
            self._note_failure(view, 1 + (view.previous.failures if view.previous else 0))
        else:
            self._place(view)
        if bool(gone) != (name in self._gone):
            self._give_up_at, self._overdue = math.inf, False

    def _remove(self, name: str) -> View | None:
        self._stuck.pop(name, None)
        return self._ready.pop(name, None) or self._booting.pop(name, None)

    def _place(self, view: View) -> None:
        """Sorts a live engine. A ready follower is as far along as its leader."""
        name, follows = view.name, view.phase is Phase.READY and view.is_follower
        deciding = self._leaders.of(view) if follows else view
        self._remove(name)
        if deciding.not_ready_because and deciding.phase.live:
            self._stuck[name] = deciding
        elif deciding.phase is Phase.READY and (self._listed or not follows):
            self._ready[name] = view
            self._failures.pop(name, None)
        elif not (deciding.phase.ended or deciding.phase is Phase.LOST):
            self._booting[name] = view
        if len(self._ready) > self._most_ready:
            self._most_ready, self._failures = len(self._ready), {}

    def _note_failure(self, view: View, in_a_row: int) -> None:
        if view.phase is not Phase.STOPPED:
            self._failures[view.name], self._last_failure = in_a_row, view

    def _judge(self) -> None:
        """Raises EngineEnded if the engines will not come. Else notes when to look again."""
        if (early := self._early_exit.view) and not any(
            view.launch_id == early.launch_id for view in self._booting.values()
        ):
            raise EngineEnded(early)
        failures = self._failures
        looping = sum(n >= CRASH_LOOP and name in self._booting for name, n in failures.items())
        missing = (self._count or 1) - len(self._ready) - len(self._booting) + looping
        if missing <= 0:
            return
        if len(self._stuck) >= missing:
            raise NeverReady(next(iter(self._stuck.values())))
        if sum(failures.values()) >= CRASH_LOOP * missing:
            raise EngineEnded(self._last_failure, sum(failures.values()))
        if self._gone:
            last = next(reversed(self._gone.values()))
            # One that the service has merely forgotten may attach again.
            final = not self._count and last.phase.ended and last.name in self.views
            if final or self._overdue:
                raise EngineEnded(last)
            patience = REPLACEMENT if self._count else REVIVAL
            self._give_up_at = min(self._give_up_at, time.monotonic() + patience)
            self.outdated = self._give_up_at < self._alarm
