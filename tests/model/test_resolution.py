import copy
from dataclasses import replace

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from launchlink import (
    Declaration,
    InvalidInput,
    Origin,
    Phase,
    Snapshot,
    WrongPhase,
    prefer,
    require,
)
from launchlink.model.checker import Checker, Expansion
from launchlink.model.phases import check_transition
from launchlink.model.precedence import seal
from launchlink.model.resolution import MAX_RUNTIME_HISTORY, Entry, Resolution, unanswered
from launchlink.model.schema import FieldSpec
from launchlink.model.values import Untyped

RAW = {"a": None, "b": 1, "c": 2}
SCHEMA = dict.fromkeys(RAW, FieldSpec("all", int | None, remote=True))


def resolve(declarations, rules=(), explicit=(), local=(), raw=RAW):
    start = Resolution(raw, frozenset(explicit), tuple(local))
    checker = Checker(SCHEMA, lambda feature, fields: Expansion({"c": 9}))
    entries = checker.entries(start, seal("x/y/z", declarations))
    return replace(start.extended([*entries, *rules]), complete=True)


def at(name, source, *wants):
    return Declaration.of(name, source, wants)


def outcomes(resolution):
    return {(r.source, r.name): (r.outcome, r.by) for r in resolution.receipts}


numbers = st.integers(0, 3)
rules = st.lists(
    st.builds(Entry, st.just("rule"), st.dictionaries(st.sampled_from(list(RAW)), numbers)),
    max_size=3,
)
wants = st.tuples(
    st.dictionaries(st.sampled_from([*RAW, "typo"]), st.tuples(st.booleans(), numbers | st.text())),
    st.booleans(),
)
declarations = st.dictionaries(
    st.tuples(st.sampled_from(["x", "x/y", "x/y/z"]), st.sampled_from("pq")), wants, max_size=4
).map(
    lambda places: [
        at(
            *place,
            *[Snapshot()] * snapshot,
            *((require if firm else prefer)(**{k: v}) for k, (firm, v) in fields.items()),
        )
        for place, (fields, snapshot) in places.items()
    ]
)
explicits = st.sets(st.sampled_from(list(RAW)))


@given(declarations, rules, explicits)
def test_raw_input_never_changes(declared, decided, explicit):
    raw = copy.deepcopy(RAW)
    resolution = resolve(declared, decided, explicit, raw=raw)
    assert resolution.fields.keys() == RAW.keys()
    assert resolution.raw == raw == RAW


@given(declarations, rules, explicits)
def test_no_declaration_is_without_a_true_receipt(declared, decided, explicit):
    resolution = resolve(declared, decided, explicit)
    count = sum(len(d.require) + len(d.prefer) + len(d.features) for d in declared)
    assert len(resolution.receipts) == count
    assert unanswered(declared, resolution.receipts) == set()
    for receipt in resolution.receipts:
        assert receipt.outcome != "pending"
        if receipt.outcome != "rejected":
            holds = resolution.fields[receipt.field] == receipt.declared
            assert holds == (receipt.outcome == "applied")


@given(declarations, rules, explicits)
def test_a_boot_goes_on_only_if_each_sources_narrowest_requirements_hold(
    declared, decided, explicit
):
    resolution = resolve(declared, decided, explicit)
    assume(not resolution.blockers())
    for source in "pq":
        needed = {}
        for d in sorted((d for d in declared if d.source == source), key=lambda d: d.name):
            needed = {k: v for k, v in needed.items() if k not in d.prefer}
            needed |= {**d.require, **({"c": 9} if d.features else {})}
        assert needed.items() <= resolution.fields.items()


@given(rules)
def test_the_last_writer_wins(decided):
    for key, value in resolve([], decided).fields.items():
        written = [entry.fields[key] for entry in decided if key in entry.fields]
        assert value == [RAW[key], *written][-1]


def test_within_one_source_the_narrower_name_wins_even_as_a_preference():
    resolution = resolve([at("x/y", "p", prefer(a=2)), at("x", "p", require(a=1))])
    assert outcomes(resolution) == {("p", "x"): ("overridden", "p"), ("p", "x/y"): ("applied", "")}
    assert resolution.blockers() == []


@pytest.mark.parametrize(
    ("declared", "value"),
    [
        ([at("x", "p", require(a=1)), at("x/y", "q", prefer(a=2))], 1),
        ([at("x/y", "p", prefer(a=1)), at("x", "q", prefer(a=2))], 1),
        ([at("x", "q", prefer(a=1)), at("x", "p", prefer(a=2))], 2),
    ],
)
def test_between_sources_a_requirement_wins_then_the_narrower_then_the_later(declared, value):
    assert resolve(declared).fields["a"] == value


def test_a_rule_that_restates_a_value_takes_no_credit():
    decided = [Entry("first", {"a": 64}), Entry("second", {"a": 64})]
    assert resolve([at("x", "p", prefer(a=1))], decided).receipts[0].by == "first"


def test_a_requirement_that_contradicts_a_feature_or_a_local_declaration_names_both():
    (blocker,) = resolve([at("x", "p", require(c=1)), at("x", "q", Snapshot())]).blockers()
    assert str(blocker) == "q requires c=9 for snapshot: rejected, contradicts p, which needs 1"
    local = [Entry("dynamo", {"a": 5}, Origin.LOCAL)]
    (blocker,) = resolve([at("x", "p", require(a=1))], local=local).blockers()
    assert "contradicts dynamo" in blocker.reason
    assert resolve([at("x", "p", prefer(a=1))], local=local).fields["a"] == 5


def test_runtime_overrides_change_receipts_stop_nothing_and_stay_bounded():
    resolution = resolve([at("x", "p", require(a=1))]).extended(
        [Entry("once", {"a": 2}, Origin.RUNTIME)]
    )
    resolution = resolution.extended(Entry("often", {"b": n}, Origin.RUNTIME) for n in range(500))
    assert outcomes(resolution) == {("p", "x"): ("overridden", "once")}
    assert resolution.blockers() == []
    assert resolution.fields["b"] == 499
    assert len(resolution.entries) == MAX_RUNTIME_HISTORY + 2


@pytest.mark.parametrize(
    ("annotation", "value", "accepted"),
    [
        (str, Untyped("1.10"), "1.10"),
        (str, Untyped("64"), "64"),
        (str | None, Untyped("none"), "none"),
        (str | None, Untyped("null"), None),
        (float, Untyped("1.10"), 1.1),
        (float, 1, 1.0),
        (int | None, Untyped("64"), 64),
        (bool, Untyped("False"), False),
        (list[float], Untyped("[1, 2.5]"), [1.0, 2.5]),
    ],
)
def test_a_value_takes_its_fields_type(annotation, value, accepted):
    assert repr(FieldSpec("all", annotation).accept(value)) == repr(accepted)


@pytest.mark.parametrize(
    ("annotation", "value"),
    [(int, True), (int, 1.0), (int, "1"), (int, None), (bool, 1), (str, 1), (list[int], ["a"])],
)
def test_a_value_of_another_type_is_refused(annotation, value):
    with pytest.raises(InvalidInput, match="wrong type"):
        FieldSpec("all", annotation).accept(value)


@pytest.mark.parametrize(
    ("old", "new"), [("ready", "resolving"), ("failed", "ready"), ("stopped", "lost")]
)
def test_phases_do_not_go_back(old, new):
    with pytest.raises(WrongPhase):
        check_transition(Phase(old), Phase(new))
