"""Mistakes are refused when they are declared, and `stale` goes by values."""

import json
from dataclasses import dataclass
from typing import Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from launchlink import (
    Declaration,
    ForwardPassMetrics,
    InvalidInput,
    KvEvents,
    NotReady,
    Pending,
    Rejected,
    Snapshot,
    Untyped,
    prefer,
    require,
)
from launchlink.engine import Engine, Pipeline, setting
from launchlink.model.declarable import Declarable
from launchlink.model.schema import FieldSpec
from launchlink.testing import ScriptedEngine
from launchlink.wire.declarable import decode_declarable, encode_declarable
from tests.commands import as_json, launchlink
from tests.model.test_values import values
from tests.support import EXAMPLE_ENGINE, PATIENCE

NEXT = {"source": "planner", "next_start": True}


def engine(client, name, env=None, **options):
    """Ready, with a default page size of 1."""
    env = {"LAUNCHLINK_ADDRESS": client.address, "LAUNCHLINK_ENGINE": name, **(env or {})}
    scripted = ScriptedEngine(env, **options)
    scripted.ready()
    return scripted


@dataclass(frozen=True)
class Args:
    max_total_tokens: int = setting(8, "all", remote=True, minimum=1)
    backend: str = setting("a", "all", remote=True, choices=("a", "b"))
    path: str = setting("", "all")


@pytest.fixture
def kit(client):
    env = {"LAUNCHLINK_ADDRESS": client.address, "LAUNCHLINK_ENGINE": "prod/kit"}
    with Engine(Pipeline("kit", "1", []), Args(), environment=env) as started:
        started.publish()
        assert started.flush()
        yield started


@pytest.mark.parametrize(
    ("want", "reason"),
    [
        (prefer(max_totl_tokens=1), "unknown field; did you mean max_total_tokens?"),
        (prefer(max_total_tokens="many"), "wrong type: expected an integer"),
        (require(max_total_tokens=0), "out of range"),
        (require(backend="c"), 'expected one of "a", "b"'),
        (require(path="/x"), "must name path in LAUNCHLINK_ALLOW"),
        (Snapshot(), "kit has no such feature"),
    ],
)
def test_what_every_engine_would_reject_is_refused(client, kit, want, reason):
    with pytest.raises(Rejected) as refusal:
        client.declare("prod", want, **NEXT)
    (given,) = refusal.value.reasons.values()
    assert reason in given
    assert client.declarations() == client.history() == []
    client.declare("prod", want, **NEXT, force=True)
    client.declare("prod", want, Declaration.of("x", "x", []), **NEXT)


def test_what_was_forced_does_not_stand_in_the_way_of_the_next_change(client, kit):
    client.declare("prod", prefer(newer=1), **NEXT, force=True)
    client.declare("prod", prefer(newer=1, backend="b"), **NEXT)


def test_one_engine_that_would_take_it_is_enough_and_a_dry_run_names_the_others(client, kit):
    with engine(client, "prod/0"):
        shown = launchlink("declare", "prod", "--dry-run", "--require", "page_size=8", status=1)
        assert shown.stdout.splitlines()[:2] == [
            "prod/0: a restart would change page_size from 1 to 8",
            "prod/kit: would reject page_size (unknown field; expected one of backend, "
            "max_total_tokens, path)",
        ]
        assert "would be refused: too late" in shown.stdout
        assert client.declarations() == []
        client.declare("prod", require(page_size=8), **NEXT)
        found = as_json("declare", "prod", "--dry-run", "--require", "page_size=4", status=1)
        assert [clash["field"] for clash in found["clashes"]] == ["page_size"]


def test_an_engine_that_has_ended_still_knows_its_fields_but_not_its_operators_mind(client, served):
    with client.start("prod/0", EXAMPLE_ENGINE) as started:
        started.ready(timeout=PATIENCE)
    with client.start("prod/0", ["false"]) as crashed:
        crashed.wait()
    served.stop()
    served.start()
    typo = ["declare", "prod", "--next-start", "--prefer", "max_totl_tokens=8192"]
    assert "did you mean max_total_tokens?" in launchlink(*typo, status=1).stderr
    client.declare("prod", require(load_format="mine"), KvEvents(), **NEXT)
    launchlink(*typo, "--force")


scalars = st.sampled_from([int, float, str, bool, bytes, None, object, Literal["a", 1], list, dict])
types = st.recursive(
    scalars,
    lambda inner: st.one_of(
        inner.map(lambda t: list[t]),
        inner.map(lambda t: dict[str, t]),
        inner.map(lambda t: tuple[t, ...]),
        st.tuples(inner, inner).filter(all).map(lambda pair: pair[0] | pair[1] | None),
    ),
    max_leaves=4,
)


@given(types, values | st.sampled_from(["1", "a", "no", "[1]", "1.5"]).map(Untyped))
def test_the_service_takes_a_value_if_the_engine_does(annotation, value):
    def fits(spec):
        try:
            spec.accept(value)
        except InvalidInput:
            return False
        return True

    own = FieldSpec("", annotation, minimum=0)
    theirs = decode_declarable(encode_declarable(Declarable({"x": own}, {}))).fields["x"]
    assert fits(theirs) == fits(own)


@pytest.mark.parametrize(
    ("before", "flags", "after", "pending"),
    [
        (require(page_size=8), {}, require(page_size=Untyped("8")), None),
        (require(page_size=8), {}, prefer(page_size=8), None),
        (require(page_size=8), {}, require(page_size=4), ("page_size", 8, 4, "planner")),
        (require(page_size=8), {}, require(), ("page_size", 8, None, "default")),
        (require(), {}, require(page_size=1), None),
        (require(), {"page_size": 2}, prefer(page_size=8), None),
        (
            require(page_size=8),
            {"page_size": 2},
            prefer(page_size=8),
            ("page_size", 8, 2, "operator"),
        ),
        (require(page_size=2), {"page_size": 2}, require(), None),
        (require(), {}, Snapshot(), ("snapshot", False, True, "planner")),
        (Snapshot(), {}, require(), ("snapshot", True, False, "nobody")),
    ],
)
def test_pending_is_what_a_restart_would_change(client, served, before, flags, after, pending):
    client.declare("a", before, **NEXT)
    with engine(client, "a", flags=flags):
        expected = (Pending(*pending),) if pending else ()
        assert client.preview("a", after, source="planner").effects[0].pending == expected
        client.declare("a", after, **NEXT)
        view = client.get("a")
        assert (view.stale, view.pending) == (bool(pending), expected)


def test_a_change_at_run_time_can_make_it_current(client):
    with engine(client, "a", defaults={"weight_version": "1"}) as running:
        client.declare("a", prefer(weight_version="2"), **NEXT)
        assert client.get("a").stale
        running.override("trainer", weight_version="2")
        assert not client.get("a").stale


def test_a_canary_whose_value_is_promoted_is_current_and_a_timeout_names_the_rest(client):
    client.declare("prod", require(page_size=16), **NEXT)
    client.declare("prod/canary", require(page_size=32), **NEXT)
    with engine(client, "prod/canary"), engine(client, "prod/0") as other:
        fleet = client.declare("prod", require(page_size=32), **NEXT)
        client.withdraw("prod/canary", source="planner")
        assert [view.stale for view in client.list()] == [True, False]
        with pytest.raises(NotReady, match=r"1 ready; prod/0 started before .* from 16 to 32"):
            fleet.ready_under(2, timeout=0.5)
        launchlink("wait", "prod", "--count", "2")
        waited = launchlink("wait", "prod", "--count=2", "--current", "--timeout=.5", status=1)
        assert "prod/0 is stale: a restart would change page_size from 16 to 32" in waited.stderr
        other.stop()
        with engine(client, "prod/0"):
            assert len(fleet.ready_under(2, timeout=PATIENCE)) == 2
            assert len(client.ready_under("prod", 2, current=True, timeout=PATIENCE)) == 2


def test_a_wait_for_current_engines_is_not_misled_while_they_are_being_marked(client, monkeypatch):
    async def never(*_):
        pass

    with engine(client, "a"):
        monkeypatch.setattr("launchlink.service.rpc.handlers.Handlers._mark_stale", never)
        client.declare("a", require(page_size=8), **NEXT)
        with pytest.raises(NotReady) as timeout:
            client.ready("a", current=True, timeout=0.3)
        assert list(timeout.value.missing) == ["a"]


@pytest.mark.parametrize("options", [["--json"], []])
def test_what_is_listed_can_be_declared_again(client, options):
    exact = require(
        n=1, text="1.10", digits="123", word="null", none=None, blob=b"\0", map={1: [float("inf")]}
    )
    client.declare("a", exact, ForwardPassMetrics("w"), KvEvents(5557), source="code")
    launchlink("declare", "a/b", "--require", "x=no", "--prefer", "y=[1,  2]", "--prefer", "z=1.10")
    before, listing = client.declarations(), launchlink("list", "--declarations", *options).stdout
    launchlink("declare", "-f", "-", input=listing)
    for declaration in before:
        client.declare(declaration)
    assert len(client.history()) == 2
    for declaration in before:
        client.withdraw(declaration.name, source=declaration.source)
    launchlink("declare", "-f", "-", input=listing)
    assert client.declarations() == before
    assert client.declarations()[0].require["digits"] == "123"
    twice = json.dumps([before[0].to_json()] * 2)
    assert "twice" in launchlink("declare", "-f", "-", input=twice, status=2).stderr
    assert "lists 2" in launchlink("declare", "c", "-f", "-", input=listing, status=2).stderr
    one = json.dumps(before[1].to_json())
    assert as_json("declare", "c", "-f", "-", input=one)["prefer"] == {"y": [1, 2], "z": "1.10"}
