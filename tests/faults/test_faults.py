import pytest

from tests.faults import faults
from tests.faults.run import run


@pytest.mark.timeout(300)
@pytest.mark.parametrize("store", faults.ALL)
def test_no_fault_breaks_a_rule(store):
    broken, counts = run(store, faults.ALL[store], len(faults.ALL[store]), seed=1)
    assert broken == {}
    assert min(counts[what] for what in ("writes done", "writes refused", "boot", "saw")) > 10


@pytest.mark.parametrize(
    ("bug", "rule"),
    [
        ("answers_before_it_writes", "no_acknowledged_declaration_is_lost"),
        ("is_never_too_late", "each_declaration_is_sealed_refused_or_staged"),
        ("sees_no_conflict", "rivals_never_both_win"),
    ],
)
def test_a_planted_bug_is_caught(bug, rule):
    broken, _ = run("sqlite", faults.KILLS["sqlite"], 6, seed=1, bug=bug)
    assert rule in broken
