"""When a wait is over: its engines are ready, or it has become plain that they will not be.

Nothing here does I/O or reads a clock. `sighted` folds each view of a name into what is known of
that name. `judge` takes all that is known, and the time, and says Ready, Failed or NotYet. Times
are seconds since the wait began.

What a wait asks of one engine belongs in `Goal.lacks`, and a reason to give up in `_failure`.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from launchlink.model.client_errors import EngineEnded, NeverReady, NotReady, NotTaken
from launchlink.model.endings import ended
from launchlink.model.errors import LaunchlinkError
from launchlink.model.phases import Phase
from launchlink.model.resolution import Origin, Outcome
from launchlink.model.view import View

# Seconds for a lost engine to be heard again.
REVIVAL = 10.0
# Seconds for other engines to take the place of those that are gone. Kubernetes waits up to five
# minutes before it restarts a container.
REPLACEMENT = 360.0
# Seconds for the service to come back, in a wait that has no timeout.
OUTAGE = 60.0
# This many failed boots in a row are a crash loop.
CRASH_LOOP = 3
# Even a timeout of 0 leaves this long for the service to answer.
_SHORTEST = 0.1


class Launcher(Protocol):
    """Whoever waits only for the engines of one declaration."""

    def counts(self, view: View) -> bool:
        """Whether this is one of those engines."""

    def not_taken(self, view: View) -> NotTaken | None:
        """For an engine that counts and is ready: the error, if it lacks the declaration."""


@dataclass(frozen=True)
class Goal:
    """The engine of exactly this name or, given a count, that many at and below it."""

    name: str
    count: int | None = None
    timeout: float = math.inf
    current: bool = False
    launcher: Launcher | None = None

    def covers(self, view: View) -> bool:
        return bool(self.count) or view.name == self.name

    def lacks(self, view: View) -> str:
        """Why this engine would not do, even if it is ready. Empty if it would."""
        if not self.current:
            return ""
        if view.stale:
            return f"is stale: a restart would change {', '.join(map(str, view.pending))}"
        for receipt in view.receipts if view.mode == "observe" else ():
            if receipt.origin is Origin.REQUIRE and receipt.outcome is not Outcome.APPLIED:
                return f"only observes, and lacks the required {receipt.field}"
        return ""


class FailedBoot(NamedTuple):
    view: View
    in_a_row: int
    at: float


@dataclass(frozen=True)
class Sighting:
    """The latest view of one name, with what a wait must remember of the earlier ones."""

    view: View
    awaited: bool
    """It is the launcher's or, with no launcher, it was not over before the wait began."""
    counts: bool
    """It is awaited, and is what the goal asks for."""
    since: float
    """When the name first had a view, or last went from running to gone, or back."""
    first_ready: float | None
    failed: FailedBoot | None
    """The latest since it was ready."""
    not_taken: NotTaken | None
    leads: str
    """The rendezvous of the nodes whose leader it is."""
    removed: bool


class Outage(NamedTuple):
    since: float
    error: LaunchlinkError


class Exit(NamedTuple):
    """How the launcher's process ended, where the service may not show that."""

    view: View
    final: bool
    """Nothing that the process started can attach any more."""


@dataclass(frozen=True)
class Evidence:
    """All that a verdict rests on."""

    engines: Mapping[str, Sighting] = field(default_factory=dict)
    reached: bool = True
    """The service has answered at some time."""
    listed: bool = True
    """The watch is up, and has named every engine."""
    outage: Outage | None = None
    exit: Exit | None = None
    doubted: frozenset[str] = frozenset()
    """The watch has these as ready, but a later read has not."""


class Ready(NamedTuple):
    views: list[View]


class Failed(NamedTuple):
    error: LaunchlinkError


class NotYet(NamedTuple):
    until: float
    """With no news, the verdict stays the same until then."""


def sighted(
    goal: Goal, before: Sighting | None, view: View, at: float, removed: bool = False
) -> Sighting:
    """What is known of a name after this view. `at` is 0 for the views of the first listing."""
    same = before if before and before.view.incarnation == view.incarnation else None
    if same and same.awaited:
        awaited = True
    elif goal.launcher:
        awaited = goal.launcher.counts(view)
    else:
        is_new = at > 0 and not (same and _is_gone(same.view) and same.view.phase is view.phase)
        awaited = is_new or not _is_gone(view)
    counts = awaited and goal.covers(view) and not goal.lacks(view)
    ready = counts and view.phase is Phase.READY
    first_ready = before.first_ready if before else None
    # A leader that has restarted has no node until it has resolved.
    leads = view.node.rendezvous if view.node else before.leads if before else ""
    return Sighting(
        view,
        awaited,
        counts,
        since=before.since if before and _is_gone(before.view) == _is_gone(view) else at,
        first_ready=at if ready and first_ready is None else first_ready,
        failed=_failed_boot(before, view, at) if counts and not ready else None,
        not_taken=goal.launcher.not_taken(view) if ready and goal.launcher else None,
        leads=leads if leads and goal.covers(view) and not view.is_follower else "",
        removed=removed,
    )


def _failed_boot(before: Sighting | None, view: View, at: float) -> FailedBoot | None:
    earlier = view.previous
    if view.phase in (Phase.FAILED, Phase.LOST):
        return FailedBoot(view, 1 + (earlier.failures if earlier else 0), at)
    if not (before and before.counts):
        return None
    # A watch skips views, so the end of one incarnation may show only in the next.
    skipped = before.view.incarnation != view.incarnation and not _is_gone(before.view)
    if skipped and earlier and earlier.phase is not Phase.STOPPED:
        return FailedBoot(ended(before.view, earlier.phase, earlier.reason), earlier.failures, at)
    return before.failed


def judge(goal: Goal, known: Evidence, now: float) -> Ready | Failed | NotYet:
    if known.exit and known.exit.final:
        return Failed(EngineEnded(known.exit.view))
    if not_taken := next((e.not_taken for e in known.engines.values() if e.not_taken), None):
        return Failed(not_taken)
    fleet, wanted = _Fleet(known), goal.count or 1
    if len(fleet.ready) >= wanted:
        leaders_first = sorted(fleet.ready, key=lambda view: (view.is_follower, view.name))
        return Ready(sorted(leaders_first[:wanted], key=lambda view: view.name))
    at, error = _failure(goal, known, fleet) or (math.inf, None)
    if error and now >= at:
        return Failed(error)
    if now < (deadline := max(goal.timeout, _SHORTEST)):
        return NotYet(min(at, deadline))
    if known.outage and not known.reached:
        return Failed(known.outage.error)
    return Failed(_timed_out(goal, known, fleet))


class _Fleet:
    """The engines that count, by how they stand. A ready follower is as far along as its leader."""

    def __init__(self, known: Evidence) -> None:
        self.counted = [each for each in known.engines.values() if each.counts]
        self.gone = [each for each in self.counted if _is_gone(each.view)]
        self.ready: list[View] = []
        self.booting: list[View] = []
        self.stuck: list[View] = []  # The views that say why.
        leaders = _leaders(known.engines.values())
        for view in (each.view for each in self.counted):
            follows = view.phase is Phase.READY and view.is_follower
            leader = leaders.get(view.node.rendezvous, view) if follows and view.node else view
            # Until every engine is listed, a follower's leader may be among the rest.
            sure = view.name not in known.doubted and (known.listed or not follows)
            if _is_gone(leader):
                continue
            if leader.not_ready_because:
                self.stuck.append(leader)
            elif leader.phase is Phase.READY and sure:
                self.ready.append(view)
            else:
                self.booting.append(view)


def _leaders(engines: Iterable[Sighting]) -> dict[str, View]:
    """For each rendezvous, the one that is furthest along."""
    leaders = [each for each in engines if each.leads]
    leaders.sort(key=lambda each: (each.view.phase is Phase.READY, each.view.phase.live))
    return {each.leads: each.view for each in leaders}


def _failure(goal: Goal, known: Evidence, fleet: _Fleet) -> tuple[float, LaunchlinkError] | None:
    """From when on, and why, the wait fails if there is no more news."""
    if known.outage and known.reached and goal.timeout == math.inf:
        return known.outage.since + OUTAGE, known.outage.error
    if not known.listed:
        return None
    if known.exit and all(view.launch_id != known.exit.view.launch_id for view in fleet.booting):
        return 0, EngineEnded(known.exit.view)
    failed = _failed_since_progress(fleet.counted)
    looping = {boot.view.name for boot in failed if boot.in_a_row >= CRASH_LOOP}
    hopeful = sum(view.name not in looping for view in fleet.booting)
    if (missing := (goal.count or 1) - len(fleet.ready) - hopeful) <= 0:
        return None
    if len(fleet.stuck) >= missing:
        return 0, NeverReady(fleet.stuck[0])
    if (failures := sum(boot.in_a_row for boot in failed)) >= CRASH_LOOP * missing:
        last_failed = max(failed, key=lambda boot: (boot.at, boot.view.revision))
        return 0, EngineEnded(last_failed.view, failures)
    if not fleet.gone:
        return None
    last = max(fleet.gone, key=lambda each: (each.since, each.view.revision))
    if goal.count:
        return max(each.since for each in fleet.counted) + REPLACEMENT, EngineEnded(last.view)
    # One that the service has merely forgotten may attach again.
    may_return = last.view.phase is Phase.LOST or last.removed
    return last.since + REVIVAL if may_return else 0, EngineEnded(last.view)


def _failed_since_progress(engines: Sequence[Sighting]) -> list[FailedBoot]:
    """Once one more engine has become ready, the failures before it show no crash loop."""
    progress = max((each.first_ready or 0 for each in engines), default=0)
    return [each.failed for each in engines if each.failed and each.failed.at >= progress]


def _timed_out(goal: Goal, known: Evidence, fleet: _Fleet) -> NotReady:
    ready = {view.name for view in fleet.ready}
    listed = [each for each in known.engines.values() if not each.removed]
    seen = [each.view for each in listed if each.awaited or not goal.launcher]
    live_first = sorted(listed, key=lambda each: (not each.view.phase.live, each.view.name))
    missing = {
        each.view.name: _why_missing(goal, each)
        for each in live_first
        if each.view.name not in ready
    }
    return NotReady(goal.name, goal.timeout, seen, missing)


def _why_missing(goal: Goal, engine: Sighting) -> str:
    view = engine.view
    if view.phase.live and (why := goal.lacks(view)):
        return why
    if view.phase.live and not engine.awaited:
        if changes := ", ".join(map(str, view.pending)):
            return f"started before this launch, and a restart would change {changes}"
        return "started before this launch"
    if view.phase is Phase.READY:
        if not goal.covers(view):
            return "is only below that name"
        if view.is_follower:
            return "is a follower whose leader is not ready"
        return "was ready, but the service has not confirmed that since"
    phase = f"is {view.phase}" if engine.awaited else f"was already {view.phase}"
    return f"{phase} ({view.reason})" if view.reason else phase


def _is_gone(view: View) -> bool:
    return view.phase.ended or view.phase is Phase.LOST
