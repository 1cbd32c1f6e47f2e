"""`pending` is what a real restart then changes, and a dry run says what `declare` then does."""

import collections
import contextlib
import json
import os
import random
import subprocess
import sys
from dataclasses import dataclass

import pytest

from launchlink import (
    BootRefused,
    Conflict,
    Declaration,
    ForwardPassMetrics,
    GpuMemoryService,
    KvEvents,
    Pending,
    Rejected,
    Snapshot,
    TooLate,
    Untyped,
    prefer,
    require,
)
from launchlink.engine import Engine, Pipeline, setting
from launchlink.wire.declarations import declaration_to_text
from tests.commands import launchlink
from tests.support import PATIENCE, ROOT, until

NEXT = {"source": "s", "next_start": True}


@dataclass(frozen=True)
class Args:
    size: int = setting(1, "all", remote=True)
    label: str = setting("1", "all", remote=True)
    saver: bool = setting(False, "all", remote=True)
    loader: str = setting("disk", "all", remote=True)
    metrics: bool = setting(False, "all", remote=True)
    worker_id: str = setting("", "all", remote=True)
    path: str = setting("", "all")


def metrics(feature, _):
    return {"metrics": True} | ({"worker_id": feature.worker_id} if feature.worker_id else {})


FEATURES = {
    Snapshot: lambda *_: {"saver": True},
    GpuMemoryService: lambda *_: {"saver": True, "loader": "gms"},
    ForwardPassMetrics: metrics,
}
FIELDS_OF = {
    "snapshot": {"saver"},
    "gpu_memory_service": {"saver", "loader"},
    "forward_pass_metrics": {"metrics", "worker_id"},
}


@contextlib.contextmanager
def booted(client, name, flags=(), local=(), own=None, rules=()):
    """Its view, once it has resolved. Raises BootRefused."""
    env = {"LAUNCHLINK_ADDRESS": client.address, "LAUNCHLINK_ENGINE": name}
    if own:
        env["LAUNCHLINK_DECLARATION"] = declaration_to_text(own)
    pipeline, flags = Pipeline("kit", "1", rules, FEATURES), dict(flags)
    with Engine(pipeline, Args(**flags), passed=flags, environment=env) as engine:
        engine.declare("inside", **dict(local))
        engine.publish()
        assert engine.flush(PATIENCE)
        yield client.get(name)


@pytest.mark.parametrize(("old", "new"), [("2", "2.0"), ("true", "True"), ("[1]", "[1.0]")])
def test_another_spelling_of_text_replaces_the_old_one(client, old, new):
    launchlink("declare", "p", "--require", f"label={old}")
    with booted(client, "p"):
        assert "too late" in launchlink("declare", "p", f"--require=label={new}", status=1).stderr
        client.declare("p", require(label=Untyped(new)), source="cli", next_start=True)
        assert client.get("p").pending == (Pending("label", old, new, "cli"),)
    with booted(client, "p") as view:
        assert view["label"] == new


@pytest.mark.parametrize(
    ("old", "new"),
    [(2, 2.0), (Untyped("2"), "2"), ({1: 0}, {True: 0}), (Untyped("[1, 2]"), Untyped("[1,2]"))],
)
def test_what_was_declared_last_is_what_is_stored(client, old, new):
    for value in (old, new):
        client.declare("p", prefer(x=value), source="s")
    assert repr(client.declarations()[0].prefer["x"]) == repr(new)


def test_a_listing_that_was_edited_from_2_to_2_point_0_is_stored(client):
    client.declare("p", require(label=Untyped("2")), source="s")
    listed = {**client.declarations()[0].to_json(), "require": {"label": 2.0}}
    launchlink("declare", "-f", "-", input=json.dumps(listed))
    with booted(client, "p") as view:
        assert view["label"] == "2.0"


def test_withdrawing_an_option_that_another_source_left_open_makes_it_stale(client):
    client.declare("p", ForwardPassMetrics("w1"), source="first")
    client.declare("p", ForwardPassMetrics(), source="second")
    with booted(client, "p"):
        client.withdraw("p", source="first")
        change = Pending("forward_pass_metrics", {"worker_id": "w1"}, True, "second")
        assert client.get("p").pending == (change,)


def test_a_preference_that_would_yield_to_a_local_declaration_leaves_it_current(client):
    with booted(client, "p", local={"size": 16}):
        client.declare("p", prefer(size=32), **NEXT)
        assert not client.get("p").stale


@pytest.mark.parametrize("withdrawn", ["field", "feature"])
def test_withdrawing_one_of_two_reasons_for_a_value_leaves_it_current(client, withdrawn):
    client.declare("p", require(saver=True), source="field")
    client.declare("p", Snapshot(), source="feature")
    with booted(client, "p"):
        client.withdraw("p", source=withdrawn)
        assert not client.get("p").stale


@pytest.mark.parametrize(
    ("after", "pending"),
    [
        (prefer(), []),
        (require(size=64), []),
        (require(size=16), [("size", 64, 16, "s")]),
        (prefer(size=32), [("size", 64, 32, "s")]),
    ],
)
def test_a_rule_that_set_a_preference_aside_is_expected_to_decide_alike(client, after, pending):
    client.declare("p", prefer(size=16), source="s")
    with booted(client, "p", rules=[lambda _: {"size": 64}]):
        client.declare("p", after, **NEXT)
        assert list(client.get("p").pending) == [Pending(*change) for change in pending]


@pytest.mark.parametrize("passed", [True, False])
def test_a_feature_that_an_adapter_has_tried_is_pending_only_if_it_changes_a_field(client, passed):
    site = os.pathsep.join([str(ROOT / "tests/third_adapter/site"), *sys.path])
    flags = json.dumps({"sleepable": passed})
    command = [sys.executable, "-c", "import toy; toy.main()", flags, "--serve"]
    with client.start("p", command, env={"PYTHONPATH": site}, stdin=subprocess.PIPE) as engine:
        engine.ready(timeout=PATIENCE)
        client.declare("p", Snapshot(), **NEXT)
        assert client.get("p").stale != passed
        engine.process.stdin.close()


@pytest.mark.parametrize(
    ("want", "code"),
    [
        (prefer(sise=1), "unknown_field"),
        (KvEvents(), "unknown_feature"),
        (prefer(path="/x"), "not_allowed"),
        (prefer(size="many"), "bad_value"),
        (require(size=2), "contradiction"),
    ],
)
def test_a_rejection_has_a_code(client, want, code):
    client.declare("p", want, source="s")
    with pytest.raises(BootRefused), booted(client, "p", local={"size": 16}):
        pass
    view = until(lambda: (view := client.get("p")).phase.ended and view)
    assert [r.code for r in view.receipts if r.outcome == "rejected"] == [code]


CHOICES = {
    "size": [1, 2, 3],
    "label": ["1", "1.0"],
    "saver": [False, True],
    "loader": ["disk", "gms"],
    "metrics": [False, True],
    "worker_id": ["w1", "w2"],
}
MISTAKES = [prefer(sise=1), require(path="/x"), KvEvents(5557)]
KINDS = [[Snapshot()], [GpuMemoryService()], [*map(ForwardPassMetrics, ["", "w1", "w2"])]]


@pytest.mark.parametrize("want", [require, prefer])
def test_declaring_the_value_that_was_changed_at_run_time_makes_it_stale(client, want):
    env = {"LAUNCHLINK_ADDRESS": client.address, "LAUNCHLINK_ENGINE": "p"}
    with Engine(Pipeline("kit", "1"), Args(), environment=env) as engine:
        engine.publish().override("tuner", size=2)
        assert engine.flush(PATIENCE)
        client.declare("p", want(size=1), **NEXT)
        assert client.get("p").pending == (Pending("size", 2, 1, "s"),)


def some_fields(chance, share):
    return {key: chance.choice(CHOICES[key]) for key in CHOICES if chance.random() < share}


def some_wants(chance):
    wants = [chance.choice(kind) for kind in KINDS if chance.random() < 0.2]
    for key, value in some_fields(chance, 0.25).items():
        spelled = chance.choice([value, Untyped(str(value))])
        wants.append(chance.choice([prefer, require])(**{key: spelled}))
    return wants


def declare_as_the_dry_run_says(client, declaration, next_start):
    """Gives the name of what happened."""
    before = client.declarations(declaration.name)
    preview = client.preview(declaration)
    assert client.declarations(declaration.name) == before
    late = () if next_start else tuple(e.name for e in preview.effects if e.too_late)
    try:
        client.declare(declaration, next_start=next_start)
    except Conflict as refusal:
        assert refusal.clashes == preview.clashes
        return "conflict"
    except TooLate as refusal:
        assert (preview.clashes, late) == ((), refusal.engines)
        return "too late"
    except Rejected as refusal:
        assert (preview.clashes, late, preview.rejected) == ((), (), refusal.reasons)
        return "rejected"
    assert not (preview.clashes or late or preview.rejected)
    for effect in preview.effects:
        assert client.get(effect.name).pending == effect.pending
    return "accepted"


def change_something(client, chance, names, seen):
    standing = client.declarations(names[0])
    if standing and chance.random() < 0.35:
        gone = chance.choice(standing)
        client.withdraw(gone.name, source=gone.source)
        return
    wants = some_wants(chance)
    if standing and chance.random() < 0.3:  # The same again, or from elsewhere.
        wants = [chance.choice(standing)]
    elif client.list(names[0]) and chance.random() < 0.1:
        wants.append(chance.choice(MISTAKES))
    declaration = Declaration.of(chance.choice(names), chance.choice("ab"), wants)
    seen[declare_as_the_dry_run_says(client, declaration, chance.random() < 0.85)] += 1


def check_pending(first, second):
    """Holds the first view's `pending` against the fields of two real boots."""
    changed = {key for key in first.fields if first[key] != second[key]}
    # Only an engine can tell what a feature stands for, and the kit tries none.
    took, takes = (
        {f for d in (*view.declarations, view.launch_declaration) if d for f in d.features}
        for view in (first, second)
    )
    unknown = {key for feature in takes - took for key in FIELDS_OF[feature.kind]}
    listed = {change.field for change in first.pending}
    assert {f.kind for f in takes} - {f.kind for f in took} <= listed
    for change in first.pending:
        if fields := FIELDS_OF.get(change.field):
            has_options = dict in (type(change.now), type(change.next))
            assert fields & changed or has_options or change.now is False
            listed |= fields
        elif change.field not in unknown:
            key = change.field
            asked = getattr(Args(), key) if change.source == "default" else change.next
            assert key in changed
            assert (change.now, asked) == (first[key], second[key])
            assert change.source == second.explain(key).source
    assert changed <= listed | unknown
    assert first.stale == bool(first.pending)


def test_pending_is_what_a_restart_changes_and_a_dry_run_is_what_declare_does(client):
    seen = collections.Counter()
    for seed in range(100):
        print("seed", seed)  # Shown on a failure.
        chance, names = random.Random(seed), [f"fleet{seed}", f"fleet{seed}/0"]
        own = Declaration.of(names[1], "a", some_wants(chance)) if chance.random() < 0.2 else None
        engine = names[1], some_fields(chance, 0.2), some_fields(chance, 0.15), own
        for _ in range(chance.randint(0, 4)):
            change_something(client, chance, names, seen)
        try:
            with booted(client, *engine):
                for _ in range(chance.randint(1, 3)):
                    change_something(client, chance, names, seen)
                first = client.get(names[1])
        except BootRefused:
            continue
        try:
            with booted(client, *engine) as second:
                assert not second.stale
        except BootRefused:
            assert first.stale
            seen["stopped"] += 1
            continue
        check_pending(first, second)
        if first.declarations != second.declarations:
            seen["stale" if first.stale else "current"] += 1
    outcomes = ("accepted", "conflict", "too late", "rejected", "stopped", "stale", "current")
    assert all(seen[outcome] >= 3 for outcome in outcomes), seen
