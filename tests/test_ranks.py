from launchlink import KvDescription
from launchlink.runtime.workers.ranks import Change, Publisher, Rank, agreed, combine


def rank(number, blocks=8, cut=False, events=None, **changed):
    changes = {key: Change("rule", value, cut=cut) for key, value in changed.items()}
    return Rank(number, KvDescription(4, 4, blocks, "bfloat16"), None, events, changes=changes)


def values(*ranks, **declared):
    return {key: change.value for key, change in agreed(ranks, declared).items()}


def test_one_ranks_value_is_not_the_engines():
    assert values(rank(0, both=1, differs=1, alone=1), rank(1, both=1, differs=2)) == {"both": 1}


def test_a_declared_value_that_one_rank_changed_is_not_in_effect():
    assert values(rank(0), rank(1, dtype="fp8"), dtype="auto") == {"dtype": "fp8"}


def test_a_limit_that_any_rank_cut_back_is_not_met():
    assert values(rank(0), rank(1, cut=True, limit=9), rank(2, cut=True, limit=7)) == {"limit": 7}


def test_sources_are_sorted_and_dialable_and_the_smallest_rank_speaks_for_all():
    ranks = [
        rank(0, 8, events=Publisher(1, "tcp://*:2")),
        rank(1, 6, events=Publisher(0, "ipc://a")),
    ]
    kv = combine(ranks, lambda: "fd00::1").kv
    assert [(s.endpoint, s.local_only) for s in kv.sources] == [
        ("ipc://a", True),
        ("tcp://[fd00::1]:2", False),
    ]
    assert kv.total_blocks == 6
