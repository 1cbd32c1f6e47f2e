"""When a wait is over, with no service and no clock."""

import math
from dataclasses import replace
from types import SimpleNamespace

import pytest

from launchlink import (
    EngineEnded,
    NeverReady,
    Node,
    NotReady,
    NotTaken,
    Phase,
    Server,
    Unreachable,
    View,
)
from launchlink.client.verdicts import (
    OUTAGE,
    REPLACEMENT,
    REVIVAL,
    Evidence,
    Exit,
    Failed,
    Goal,
    NotYet,
    Outage,
    Ready,
    judge,
    sighted,
)
from launchlink.model.view import Ending

ONE, TWO = Goal("f/0"), Goal("f", 2)
FOR_EVER = NotYet(math.inf)
AWAY = Unreachable("unix:/absent", "it is gone")


def view(name, phase, incarnation="1", **rest):
    return View(name=f"f/{name}", phase=Phase(phase), incarnation=incarnation, **rest)


def known(goal, *history, **rest):
    """From pairs of a time and a view. The time of the first listing is 0."""
    engines = {}
    for at, each, *removed in history:
        engines[each.name] = sighted(goal, engines.get(each.name), each, at, bool(removed))
    return Evidence(engines, **rest)


def verdict(goal, *history, now=None, **rest):
    last = max((at for at, *_ in history), default=0)
    return judge(goal, known(goal, *history, **rest), last if now is None else now)


def error(kind, *arguments, **rest):
    failed = verdict(*arguments, **rest)
    assert isinstance(failed, Failed)
    assert type(failed.error) is kind
    return failed.error


def test_one_engine_is_awaited_by_its_exact_name():
    assert verdict(ONE, (0, view("0/below", "ready")), (0, view(0, "resolved"))) == FOR_EVER
    assert verdict(ONE, (1, ready := view(0, "ready"))) == Ready([ready])


def test_a_count_gives_that_many_in_the_order_of_their_names():
    views = [view(n, "ready") for n in (2, 0, 1)]
    assert verdict(TWO, (0, views[0])) == FOR_EVER
    assert verdict(TWO, *((0, each) for each in views)) == Ready(views[1:])


@pytest.mark.parametrize("phase", ["failed", "stopped", "lost"])
def test_what_was_over_before_the_wait_does_not_end_it(phase):
    over = view(0, phase)
    assert verdict(ONE, (0, over), (5, replace(over, revision=9)), now=1000) == FOR_EVER
    assert error(EngineEnded, ONE, (0, over), (5, new := view(0, "failed", "2"))).view == new


def test_an_engine_that_ends_while_the_first_listing_is_held_up_ends_the_wait():
    error(EngineEnded, ONE, (0, view(0, "resolved")), (0, view(0, "failed")))


@pytest.mark.parametrize("gone", [(view(0, "lost"),), (view(0, "stopped"), "removed")])
def test_a_lost_or_removed_engine_has_a_moment_to_return(gone):
    history = (0, view(0, "resolved")), (5, *gone)
    assert verdict(ONE, *history) == NotYet(5 + REVIVAL)
    error(EngineEnded, ONE, *history, now=5 + REVIVAL)
    assert verdict(ONE, *history, (6, view(0, "resolved")), now=1000) == FOR_EVER


def test_a_fleet_has_minutes_to_replace_an_engine():
    history = (0, view(0, "ready")), (5, view(1, "failed"))
    assert verdict(TWO, *history) == NotYet(5 + REPLACEMENT)
    assert error(EngineEnded, TWO, *history, now=5 + REPLACEMENT).view.name == "f/1"
    assert verdict(TWO, *history, (9, view(2, "resolving")), now=1000) == FOR_EVER


def test_three_failures_for_each_missing_engine_are_a_crash_loop():
    failures = [(n, view(n, "failed")) for n in range(1, 7)]
    assert isinstance(verdict(TWO, *failures[:5]), NotYet)
    assert "6 boots have failed. The last: f/6" in str(error(EngineEnded, TWO, *failures))
    error(EngineEnded, TWO, (0, view(0, "ready")), *failures[:3])


def test_failures_before_the_latest_engine_became_ready_do_not_count():
    failures = [(n, view(n, "failed")) for n in range(1, 4)]
    assert isinstance(verdict(TWO, *failures, (4, view(0, "ready"))), NotYet)
    # One that only wakes up again is no progress.
    slept = (0, view(0, "ready")), (0.5, view(0, "standby"))
    error(EngineEnded, TWO, *slept, *failures, (4, view(0, "ready")))


def test_a_failure_that_the_watch_skipped_counts_and_has_no_address():
    first = view(0, "standby", server=Server(url="http://127.0.0.1:8000"))
    again = view(0, "resolving", "4", previous=Ending("3", Phase.FAILED, "no memory", 3))
    last = error(EngineEnded, ONE, (0, first), (1, again)).view
    assert (last.phase, last.reason, last.server) == ("failed", "no memory", None)


def test_a_follower_is_as_far_along_as_its_leader():
    follower = 0, view(1, "ready", node=Node(1, 2, "host:1"))
    leader = view(0, "resolved", node=Node(0, 2, "host:1"))
    any_one = Goal("f", 1)
    assert verdict(any_one, follower) == Ready([follower[1]])
    assert verdict(any_one, follower, listed=False) == FOR_EVER
    assert verdict(any_one, follower, (0, leader)) == FOR_EVER
    assert verdict(any_one, follower, (0, leader), (1, view(0, "resolving", "2"))) == FOR_EVER
    stuck = replace(leader, not_ready_because="its warm-up failed")
    assert error(NeverReady, TWO, follower, (0, stuck)).view == stuck


def test_a_stale_engine_neither_ends_nor_satisfies_a_wait_for_a_current_one():
    goal, stale = replace(ONE, current=True), view(0, "ready", stale=True)
    assert verdict(goal, (0, stale)) == FOR_EVER
    assert verdict(goal, (0, stale), (1, replace(stale, phase=Phase.STOPPED))) == FOR_EVER


def test_a_timeout_says_what_each_engine_lacked():
    goal = replace(TWO, timeout=9)
    history = (0, view(0, "ready")), (0, view(1, "failed", reason="old")), (1, view(2, "resolved"))
    assert verdict(goal, *history) == NotYet(9)
    missing = error(NotReady, goal, *history, now=9).missing
    assert missing == {"f/2": "is resolved", "f/1": "was already failed (old)"}


def test_a_read_that_belies_the_watch_does_not_hold_up_the_timeout():
    goal, doubt = replace(ONE, timeout=9), {"doubted": frozenset(["f/0"])}
    assert verdict(goal, (0, view(0, "ready")), **doubt) == NotYet(9)
    error(NotReady, goal, (0, view(0, "ready")), now=9, **doubt)


def test_while_the_service_is_away_only_time_ends_a_wait():
    lost, away = (1, view(0, "lost")), {"listed": False, "outage": Outage(2, AWAY)}
    assert verdict(ONE, lost, now=30, **away) == NotYet(2 + OUTAGE)
    assert verdict(ONE, lost, now=2 + OUTAGE, **away) == Failed(AWAY)
    goal = replace(ONE, timeout=900)
    assert verdict(goal, lost, now=899, **away) == NotYet(900)
    error(NotReady, goal, lost, now=900, **away)
    assert verdict(goal, now=900, reached=False, **away) == Failed(AWAY)


def test_an_exit_ends_the_wait_unless_what_the_process_started_is_booting():
    exited, booting = view(0, "failed", "", launch_id="ours"), view(0, "resolved", launch_id="ours")
    assert error(EngineEnded, ONE, exit=Exit(exited, final=False)).view == exited
    assert verdict(ONE, (1, booting), exit=Exit(exited, final=False)) == FOR_EVER
    error(EngineEnded, ONE, (1, booting), exit=Exit(exited, final=True), listed=False)


def test_a_launcher_picks_the_engines_and_can_refuse_one():
    launcher = SimpleNamespace(
        counts=lambda view: view.launch_id == "ours",
        not_taken=lambda view: NotTaken(view, "planner"),
    )
    goal = replace(ONE, launcher=launcher)
    assert verdict(goal, (0, view(0, "ready"))) == FOR_EVER
    error(EngineEnded, goal, (0, view(0, "failed", launch_id="ours")))
    error(NotTaken, goal, (0, view(0, "ready", launch_id="ours")))
