import pytest

from tests.faults import faults, rules
from tests.faults.run import run


@pytest.mark.timeout(300)
@pytest.mark.parametrize("store", faults.ALL)
def test_no_fault_breaks_a_rule(store):
    broken, counts = run(store, faults.ALL[store], len(faults.ALL[store]), seed=1)
    assert broken == {}
    assert min(counts[what] for what in ("writes done", "writes refused", "boot", "saw")) > 10
    assert min(counts["greedy done"], counts["greedy OverQuota"]) > 10


@pytest.mark.parametrize(
    ("bug", "rule"),
    [
        ("answers_before_it_writes", rules.no_acknowledged_declaration_is_lost),
        ("withdraws_nothing", rules.no_acknowledged_declaration_is_lost),
        ("reads_without_catching_up", rules.no_acknowledged_declaration_is_lost),
        ("is_never_too_late", rules.each_declaration_is_sealed_refused_or_staged),
        ("is_always_too_late", rules.nothing_is_refused_without_cause),
        ("sees_no_conflict", rules.rivals_never_both_win),
        ("charges_all_to_one", rules.nobody_else_is_refused_or_loses_a_record),
    ],
)
@pytest.mark.long
def test_a_planted_bug_is_caught(bug, rule):
    on_etcd = bug == "reads_without_catching_up"
    store, fault = ("etcd", faults.lagging_replica) if on_etcd else ("sqlite", faults.kill_service)
    broken, _ = run(store, [fault], rounds=40, seed=1, bug=bug, suspect=rule)
    assert rule.__name__ in broken


@pytest.mark.parametrize(
    ("kept", "holds"),
    [
        ([1, 0, 3], True),
        ([1, 2, 0, 3], True),
        ([1, 3], False),
        ([1, 0, 3, 3], False),
        ([3, 0, 1], False),
    ],
)
def test_the_rule_of_the_history_can_fail(kept, holds):
    outcomes = {1: "done", 2: "unknown", 0: "done", 3: "done"}
    same = {"kind": "write", "name": "a", "source": "s", "start": 1, "end": 2}
    events = [{**same, "value": value, "outcome": outcome} for value, outcome in outcomes.items()]
    events.append({"kind": "kept", "start": 3, "changes": [["a", "s", n] for n in kept]})
    rule = rules.the_history_has_each_acknowledged_change_once_and_in_order
    assert any(rule(rules.History(events))) != holds
