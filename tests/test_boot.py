"""A boot's state, with no socket, thread or file."""

from dataclasses import replace
from typing import Any

import pytest

from launchlink import (
    BootRefused,
    Declaration,
    KvDescription,
    Phase,
    Redacted,
    Snapshot,
    WrongPhase,
    prefer,
    require,
)
from launchlink.adapters import Capacity, EventSource, Facts, Notice, Transfer
from launchlink.model.schema import FieldSpec
from launchlink.model.state import State
from launchlink.planning.views import view_of
from launchlink.runtime.adapter import Input, Resolved
from launchlink.runtime.boot import Boot
from launchlink.runtime.workers.messages import Crash, Description, FieldChange, Override, Pause
from launchlink.runtime.workers.reading import UNCONFIRMED

RAW = {"page_size": None, "limit": 8, "saver": False, "path": "", "api_key": "S3CRET_1"}
SCHEMA = {key: FieldSpec("all", Any, remote=key != "path") for key in RAW}
KV = KvDescription(16, 16, 4, "float16")


def expand(feature, fields, apply):
    return {"saver": True}


def booted(*wants, mode="enforce"):
    boot = Boot(State(mode=mode), Input(SCHEMA, RAW, {"limit"}), environment={})
    boot.take([Declaration.of("a", "s", wants)] if wants else [])
    return boot


def rank(number, kv, changes=(), **facts):
    return Description(number, Facts(kv=kv, **facts), dict(changes))


def outcomes(boot):
    return {receipt.field: (receipt.outcome, receipt.by) for receipt in boot.state.receipts}


def test_from_declarations_to_ready():
    boot = booted(require(page_size=16), prefer(limit=4), Snapshot())
    assert boot.must_honour and {outcome for outcome, _ in outcomes(boot).values()} == {"pending"}
    assert boot.admit(expand) == [("s", {"page_size": 16}), ("s", {"saver": True})]
    boot.resolved(Resolved({"page_size": 16, "path": "/made"}, stage="builder"))
    boot.hear(rank(0, replace(KV, sources=(EventSource.bound(0, "tcp://*:1"),))))
    boot.settle()
    boot.enter(Phase.READY, lambda: "host")
    view = view_of(boot, name="a")
    assert (view.phase, view.kv.sources[0].endpoint) == ("ready", "tcp://host:1")
    assert (view.explain("path").source, outcomes(boot)["limit"]) == (
        "builder",
        ("overridden", "operator"),
    )


@pytest.mark.parametrize("value", [32, UNCONFIRMED])
def test_a_requirement_that_a_worker_changes_or_cannot_confirm_is_lost(value):
    boot = booted(require(page_size=16))
    boot.admit(expand)
    boot.resolved(Resolved())
    boot.hear(rank(0, KV))
    boot.hear(rank(1, KV, changes={"page_size": FieldChange("worker", value, cut=True)}))
    with pytest.raises(BootRefused, match="by worker"):
        boot.settle()


def test_a_rank_that_could_not_be_read_leaves_no_number_for_the_engine():
    boot = booted()
    boot.hear(rank(0, KV, notices=(Notice("no events"),)))
    boot.hear(rank(1, None, notices=(Notice("no kv"),)))
    boot.enter(Phase.READY, lambda: "host")
    assert (boot.state.kv, len(boot.state.notices)) == (None, 2)


@pytest.mark.parametrize("own_host", [lambda: "0.0.0.0", lambda: 1 / 0])
def test_a_wildcard_that_no_address_can_replace_costs_only_its_socket(own_host):
    boot = booted()
    sources = EventSource.bound(0, "tcp://*:1"), EventSource.bound(1, "ipc://a")
    boot.hear(rank(0, replace(KV, sources=sources)))
    boot.enter(Phase.READY, own_host)
    assert boot.state.kv.sources == sources[1:]
    assert [notice.code for notice in boot.state.notices] == ["no_kv_events"]


def test_the_numbers_follow_each_ranks_latest_report_while_the_ranks_agree():
    boot = booted()
    for number in range(2):
        boot.hear(rank(number, KV))
    boot.enter(Phase.READY, lambda: "host")
    boot.hear(rank(1, replace(KV, total_blocks=2)))
    assert boot.state.kv.total_blocks == 2
    boot.hear(rank(1, replace(KV, event_block_size=32)))
    assert boot.state.kv is None and "do not agree" in boot.state.notices[0]


def test_observing_gives_receipts_and_changes_and_stops_nothing():
    boot = booted(require(page_size=16, limit=8, path="/x"), Snapshot(), mode="observe")
    boot.observe(lambda *asked: {} if asked[-1] else expand(*asked))
    boot.resolved(Resolved(decisions=[("rule", {"page_size": 64})]))
    assert not boot.must_honour and boot.resolution.fields["saver"] is False
    assert outcomes(boot) == {
        "page_size": ("overridden", "rule"),
        "limit": ("applied", ""),
        "path": ("rejected", ""),
        "saver": ("overridden", "default"),
    }
    boot.hear(Override("trainer", {"page_size": 16}))
    assert outcomes(boot)["page_size"] == ("applied", "")


def test_notices_stay_through_phases_and_lose_their_secrets():
    boot = booted()
    boot.hear(Notice("ours"))
    boot.hear(Notice("a worker's"))
    boot.resolved(Resolved())
    boot.hear(rank(0, KV, notices=(Notice("cannot dial tcp://S3CRET_1", "a-code"),)))
    boot.enter(Phase.READY, str)
    view = view_of(boot, name="a")
    assert view.notices == ("ours", "a worker's", "cannot dial tcp://<redacted>")
    assert view.notices[-1].code == "a-code"
    assert view["api_key"] == Redacted()


def test_the_first_crash_is_the_reason_and_an_end_is_final():
    boot = booted()
    for reason in ("no memory for S3CRET_1", "lost its peer"):
        boot.hear(Crash(reason))
    boot.end("a worker died")
    assert (boot.state.phase, boot.state.reason) == ("failed", "no memory for <redacted>")
    with pytest.raises(WrongPhase):
        boot.enter(Phase.READY)


def test_the_workers_word_replaces_what_the_fields_tell():
    boot, told = booted(), Facts(role="prefill", transfer=Transfer("few terms"))
    boot.resolved(Resolved(facts_in=lambda _: told))
    assert (boot.state.role, boot.state.transfer) == ("prefill", told.transfer)
    for number in range(2):
        boot.hear(rank(number, KV, capacity=Capacity(1, 1, 1), transfer=Transfer(f"{number}")))
    boot.enter(Phase.READY, str)
    assert (boot.state.capacity.role, boot.state.transfer) == ("prefill", None)
    boot.hear(rank(0, KV, capacity=Capacity(1, 1, 1), role="decode"))
    assert boot.state.role == boot.state.capacity.role == "decode"


def halving(source, key, before, after):
    return source == "unit" and after * 2 == before


@pytest.mark.parametrize(
    ("decisions", "outcome"),
    [
        ([("unit", {"limit": 8})], "applied"),
        ([("unit", {"limit": 8}), ("restates", {"limit": 8})], "applied"),
        ([("choice", {"limit": 8})], "overridden"),
        ([("unit", {"limit": 8}), ("choice", {"limit": 4})], "overridden"),
        # Twice the wish, in the engine's unit, only looks like it.
        ([("choice", {"limit": 32}), ("unit", {"limit": 16})], "overridden"),
    ],
)
def test_a_value_in_the_engines_unit_is_applied_and_one_of_its_choice_is_not(decisions, outcome):
    boot = Boot(State(), Input(SCHEMA, RAW, respells=halving), environment={})
    boot.take([Declaration.of("a", "s", [prefer(limit=16)])])
    boot.admit(expand)
    boot.resolved(Resolved(decisions=decisions))
    (receipt,) = boot.state.receipts
    assert (receipt.outcome, receipt.effective) == (outcome, decisions[-1][1]["limit"])


def test_a_receipt_follows_the_field_that_a_flag_is_folded_into():
    boot = booted(require(page_size=16))
    boot.admit(expand)
    with pytest.raises(BootRefused, match="set to 2 by other_field"):
        boot.resolved(Resolved({"page_size": 16}, folded=[("other_field", {"page_size": 2})]))


def test_it_is_in_standby_until_every_part_has_resumed():
    boot = booted()
    boot.resolved(Resolved())
    boot.hear(Pause("a", "paused"))
    assert boot.state.phase == "resolved"
    boot.hear(rank(0, KV))
    boot.enter(Phase.READY, str)
    boot.hear(Pause("b", "asleep"))
    assert (boot.state.phase, boot.state.reason, boot.state.kv) == ("standby", "asleep; paused", KV)
    boot.hear(Pause("a", ""))
    assert boot.state.phase == "standby"
    boot.hear(Pause("b", ""))
    assert (boot.state.phase, boot.state.reason) == ("ready", "")
