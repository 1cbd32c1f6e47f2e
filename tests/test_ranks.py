from launchlink.adapters import EventSource, Facts, FieldChange, KvDescription, Transfer
from launchlink.runtime.addresses import located
from launchlink.runtime.workers.agreement import agreed, combine


def rank(cut=False, **changed):
    return {key: FieldChange("rule", value, cut=cut) for key, value in changed.items()}


def values(*ranks, **declared):
    return {key: change.value for key, change in agreed(ranks, declared).items()}


def test_one_ranks_value_is_not_the_engines():
    assert values(rank(both=1, differs=1, alone=1), rank(both=1, differs=2)) == {"both": 1}


def test_a_declared_value_that_one_rank_changed_is_not_in_effect():
    assert values(rank(), rank(dtype="fp8"), dtype="auto") == {"dtype": "fp8"}


def test_a_limit_that_any_rank_cut_back_is_not_met():
    assert values(rank(), rank(cut=True, limit=9), rank(cut=True, limit=7)) == {"limit": 7}


def test_sources_are_sorted_and_dialable_and_the_smallest_rank_speaks_for_all():
    ranks = [
        Facts(kv=KvDescription(4, 4, blocks, "bfloat16", sources=(EventSource.bound(*socket),)))
        for blocks, socket in ((8, (1, "tcp://*:2")), (6, (0, "ipc://a")))
    ]
    kv = located(combine(ranks), lambda: "fd00::1", ()).kv
    assert [(s.endpoint, s.local_only) for s in kv.sources] == [
        ("ipc://a", True),
        ("tcp://[fd00::1]:2", False),
    ]
    assert kv.total_blocks == 6


def test_any_other_fact_holds_if_the_ranks_that_know_it_agree():
    nixl, other = (Facts(transfer=Transfer(name)) for name in ("nixl", "other"))
    assert combine([nixl, Facts(), nixl]) == nixl
    assert combine([nixl, other]) == Facts(notices=("no transfer: its ranks do not agree on it",))
