"""The service's rules, over real sockets: on SQLite, and on two replicas that share an etcd."""

import itertools
import os
import pickle
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import grpc
import pytest
from google.protobuf.json_format import MessageToDict
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

from launchlink import (
    Client,
    Conflict,
    InvalidInput,
    NameInUse,
    NotFound,
    Snapshot,
    SourcesMissing,
    TooLate,
    Unreachable,
    prefer,
    require,
)
from launchlink.model.errors import Replaced
from launchlink.testing import ScriptedEngine
from launchlink.wire import rpc
from launchlink.wire.declarations import decode_declaration
from launchlink.wire.v1 import view_pb2
from tests.support import PATIENCE, Served, call, until, watching

READY = {"phase": view_pb2.PHASE_READY, "kv": {"page_size": 4, "event_block_size": 4}}


@pytest.fixture(params=["sqlite", "etcd"])
def serve(request, folder):
    url = request.getfixturevalue("etcd_url") if request.param == "etcd" else None
    return lambda **options: Served(folder, url, **options)


@pytest.fixture
def served(serve):
    with serve() as service:
        yield service


def attach(served, incarnation="one", name="a", **fields):
    return call(served.address, rpc.ATTACH, name=name, incarnation=incarnation, **fields)


def report(served, sequence, state=READY, incarnation="one", name="a", **fields):
    identity = {"name": name, "incarnation": incarnation}
    call(served.address, rpc.REPORT, **identity, sequence=sequence, state=state, **fields)


def test_declaring_again_replaces_and_an_identical_declaration_changes_nothing(client):
    client.declare("a", require(x=1), Snapshot(), source="s")
    second = client.declare("a", prefer(y=float("nan")), source="s")
    assert client.declare("a", prefer(y=float("nan")), source="s").revision == second.revision
    assert client.declarations() == [second.declaration]
    assert [second.withdraw(), second.withdraw()] == [True, False]


def test_a_conflict_names_every_clash_and_writes_nothing(client):
    first = client.declare("prod", require(x=1, y=2, z=3), source="planner")
    with pytest.raises(
        Conflict, match="x is 5 for dynamo at prod/0 but 1 for planner at prod"
    ) as e:
        client.declare("prod/0", require(x=5, y=6, z=3), source="dynamo")
    error = pickle.loads(pickle.dumps(e.value))
    assert [(c.field, c.ours.value, c.theirs.value) for c in error.clashes] == [
        ("x", 5, 1),
        ("y", 6, 2),
    ]
    assert str(error) == str(e.value)
    assert client.declarations() == [first.declaration]


def test_an_engine_seals_what_covers_it_and_has_pending_receipts(served, client):
    for name in ("prod/decode/0", "prod", "prod/decode2", "prod/decode/0/below"):
        client.declare(name, prefer(x=1), source="s")
    sealed = attach(served, name="prod/decode/0").seal.declarations
    assert [declaration.name for declaration in sealed] == ["prod", "prod/decode/0"]
    view = client.get("prod/decode/0")
    assert (view.phase, view.kv, dict(view.fields)) == ("resolving", None, {})
    assert [receipt.outcome for receipt in view.receipts] == ["pending", "pending"]


def test_after_sealing_a_change_is_too_late_or_staged(served, client):
    client.declare("prod", require(x=1), source="s")
    attach(served, name="prod/0")
    client.declare("prod", require(x=1), source="s")
    client.declare("prod", source="has-nothing-to-ask")
    with pytest.raises(TooLate) as refusal:
        client.declare("prod", require(x=2), source="s")
    assert refusal.value.engines == ("prod/0",)
    assert not client.get("prod/0").stale

    client.declare("prod", require(x=2), source="s", next_start=True)
    assert client.get("prod/0").stale
    client.declare("prod", require(x=1), source="s")
    assert not client.get("prod/0").stale
    client.withdraw("prod", source="s")
    assert client.get("prod/0").stale


def test_whichever_side_comes_first_somebody_is_told(served, client):
    def declare(name, refused):
        try:
            client.declare(name, require(x=1), source="s")
        except TooLate:
            refused.append(name)

    for number in range(40):
        name, refused = f"race/{number}", []
        launcher = threading.Timer(number / 20_000, declare, [name, refused])
        launcher.start()
        sealed = attach(served, name=name).seal.declarations
        launcher.join()
        assert len(sealed) + len(refused) == 1


def test_an_engine_waits_for_its_sources_at_or_above_its_name(served, client):
    client.declare("a/below", source="dynamo")
    with pytest.raises(SourcesMissing) as refusal:
        attach(served, expect=["dynamo"])
    assert refusal.value.sources == ("dynamo",)
    with pytest.raises(NotFound):
        client.get("a")
    client.declare("a", source="dynamo")
    attach(served, expect=["dynamo"])


def test_attaching_is_safe_to_repeat_and_a_name_has_one_live_incarnation(served, client):
    assert attach(served) == attach(served)
    with pytest.raises(NameInUse):
        attach(served, "two")
    for crashed, (old, new) in enumerate([("one", "two"), ("two", "three")], 1):
        client.exited(client.get("a"), -9)
        attach(served, new)
        previous = client.get("a").previous
        assert (previous.incarnation, previous.phase, previous.failures) == (old, "failed", crashed)
        with pytest.raises(Replaced):
            report(served, 1, incarnation=old)


def race(*attempts):
    """The errors of attempts that start together."""
    start = threading.Barrier(len(attempts))
    with ThreadPoolExecutor(len(attempts)) as pool:
        running = [pool.submit(lambda a=attempt: (start.wait(), a())) for attempt in attempts]
    return [type(run.exception()) for run in running if run.exception()]


def test_of_rivals_exactly_one_wins(served):
    def declare(name, source):
        sent = {"name": name, "source": source, "require": {"x": {"text_value": source}}}
        call(served.address, rpc.DECLARE, declaration=sent)

    for number in range(15):
        name = f"race/{number}"
        assert race(*(partial(declare, name, source) for source in "abcd")) == [Conflict] * 3
        assert race(*(partial(attach, served, rival, name) for rival in "abcd")) == [NameInUse] * 3


def test_a_write_that_arrives_late_undoes_nothing(served, client):
    def late():
        basis = MessageToDict(call(served.address, rpc.GET_REVISION).basis)
        key = {"name": "a", "source": "s"}
        declare = partial(call, served.address, rpc.DECLARE, declaration=key, basis=basis)
        return declare, partial(call, served.address, rpc.WITHDRAW, **key, basis=basis)

    attempts = late()
    launch = client.declare("a", require(x=1), source="s")
    for attempt in attempts:
        with pytest.raises(Unreachable, match="overtook"):
            attempt()
    declare, _ = late()
    assert launch.withdraw()
    with pytest.raises(Unreachable, match="overtook"):
        declare()
    assert client.declarations() == []


def test_a_fleet_that_fits_in_no_transaction_goes_stale_and_survives_a_restart(served, client):
    ballast = {"fields": {"x": {"raw": {"text_value": os.urandom(10_000).hex()}}}}

    def start(number):
        attach(served, name=f"fleet/{number}")
        state = {"phase": "PHASE_STANDBY", "detached": True}  # So it need not be heard again.
        report(served, 1, state, name=f"fleet/{number}", resolution=ballast)

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(start, range(210)))
    client.declare("fleet", require(x=1), source="s", next_start=True)
    until(lambda: all(view.stale for view in client.list(summary=True)))
    views = client.list()
    assert [view.stale for view in views] == [True] * 210
    served.stop()
    served.start()
    assert [replace(view, epoch=views[0].epoch) for view in client.list()] == views


@pytest.mark.parametrize("names", [("a", "a"), ("a", "a/b"), ("a/b", "a")])
def test_declarations_that_no_engine_could_report_together_are_refused(client, names):
    large = require(x="x" * 120_000, y="y" * 120_000)
    client.declare(names[0], large, source="first")
    client.declare(names[0], large, prefer(z=1), source="first")
    client.declare("beside", large, source="second")
    with pytest.raises(InvalidInput, match="too many or too large together"):
        client.declare(names[1], large, source="second")
    env = {"LAUNCHLINK_ADDRESS": client.address, "LAUNCHLINK_ENGINE": "a/b"}
    with ScriptedEngine(env, defaults=dict.fromkeys("xyz")) as engine:
        engine.ready()
        assert [receipt.outcome for receipt in client.get("a/b").receipts] == ["applied"] * 3


@pytest.mark.long
def test_an_engine_can_report_as_many_declarations_as_are_accepted(folder):
    with Served(folder) as served, Client(served.address) as client:
        with pytest.raises(InvalidInput, match="too many or too large together"):
            for number in range(1025):
                client.declare("a" + "/a" * (number // 64), prefer(x=1), source=f"s{number}")
        env = {"LAUNCHLINK_ADDRESS": served.address, "LAUNCHLINK_ENGINE": "a" + "/a" * 20}
        with ScriptedEngine(env, defaults={"x": 0}) as engine:
            engine.ready()
            assert len(client.list()[0].receipts) == number > 500


def test_a_refused_report_keeps_the_lease(serve):
    def refused_until_the_other_is_lost():
        with pytest.raises(InvalidInput):
            report(served, 1, {"phase": 0})
        return client.get("silent").phase == "lost"

    with serve(lease=1) as served, Client(served.address) as client:
        attach(served)
        attach(served, name="silent")
        until(refused_until_the_other_is_lost)
        assert client.get("a").phase == "resolving"


def test_an_odd_value_breaks_no_reader(served, client):
    odd = [{"big_int_value": "many"}, {"map_value": {"items": [{"key": {"list_value": {}}}]}}, {}]
    attach(served)
    report(served, 1, resolution={"fields": {f"x{n}": {"raw": v} for n, v in enumerate(odd)}})
    assert list(client.get("a").to_json()["raw"].values()) == [{"$opaque": "unknown"}] * 3


def test_a_report_that_was_overtaken_changes_nothing(served, client):
    attach(served)
    report(served, 2)
    before = client.get("a")
    report(served, 1, {"phase": view_pb2.PHASE_RESOLVED})
    report(served, 2)
    assert client.get("a") == before


def test_a_silent_engine_is_lost_keeps_its_kv_and_revives(serve):
    with serve(lease=1) as served, watching(served.address) as next_view:
        attach(served)
        report(served, 1)
        assert next_view(lambda view: view.phase == "lost").kv.page_size == 4
        until(lambda: not call(served.address, rpc.RENEW, name="a", incarnation="one").sequence)
        report(served, 1)
        assert next_view().phase == "ready"


def test_a_lost_engine_can_be_replaced_and_is_then_fenced(serve):
    with serve(lease=0.3) as served, watching(served.address) as next_view:
        seal = attach(served).seal
        next_view(lambda view: view.phase == "lost")
        attach(served, "two")
        with pytest.raises(Replaced):
            attach(served, "one", resume=MessageToDict(seal))


def test_an_ended_engine_loses_its_kv_and_is_dropped_in_time(serve):
    with serve(lease=1, retention=0) as served, Client(served.address) as client:
        with watching(served.address) as next_view:
            attach(served)
            report(served, 1)
            client.exited(next_view(lambda view: view.kv), 0)
            assert next_view(lambda view: view.phase == "stopped").kv is None
        until(lambda: not client.list())


def nested(depth):
    return {"list_value": {"items": [nested(depth - 1)]}} if depth else {"bool_value": True}


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"state": {"phase": 0}}, "unknown phase"),
        ({"state": {"phase": view_pb2.PHASE_LOST}}, "only the service"),
        ({"state": {**READY, "kv": {"page_size": 0}}}, "page_size must be"),
        (
            {"state": {**READY, "kv": {**READY["kv"], "sources": [{"endpoint": "tcp://*:1"}]}}},
            "wildcard",
        ),
        ({"resolution": {"history": [{"source": "no origin"}]}}, "unknown origin"),
        ({"resolution": {"fields": {"x": {"raw": {"text_value": "x" * (1 << 20)}}}}}, "1024 KiB"),
        ({}, "no receipt for x of s"),
    ],
)
def test_a_bad_report_is_refused_whole(served, client, fields, message):
    client.declare("a", require(x=1), source="s")
    attach(served)
    with pytest.raises(InvalidInput, match=message):
        report(served, 1, **fields)
    assert client.get("a").phase == "resolving"


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"name": "a b"}, "bad name"),
        ({"source": ""}, "bad source"),
        ({"features": [{}]}, "cannot declare"),
        ({"require": {"api_key": {"text_value": "S3CRET"}}}, "secret"),
        ({"require": {"loader": {"opaque_value": "os.system"}}}, "only null"),
        ({"require": {"x": {}}}, "only null"),
        ({"require": {"x": nested(20)}}, "16 levels"),
        ({"require": {"x": {"big_int_value": "many"}}}, "only null"),
    ],
)
def test_the_service_checks_declarations_itself(served, client, fields, message):
    with pytest.raises(InvalidInput, match=message):
        call(served.address, rpc.DECLARE, declaration={"name": "a", "source": "s", **fields})
    assert client.declarations() == []


def test_field_names_from_other_clients_are_normalised(served):
    sent = {"name": "a", "source": "s", "require": {"page-size": {"int_value": 4}}}
    call(served.address, rpc.DECLARE, declaration=sent)
    assert decode_declaration(attach(served).seal.declarations[0]).require == {"page_size": 4}


def test_a_slow_watcher_skips_to_the_latest_and_slows_no_other(client):
    launch = client.declare("a", source="s")
    with ScriptedEngine(launch.env, defaults={"step": 0, "ballast": "x" * 100_000}) as engine:
        engine.ready()
        slow = client.watch()
        next(slow)
        with watching(client.address, summary=True) as next_view:
            for step in range(1, 301):
                engine.override("test", step=step)
            last = client.get("a").revision
            next_view(lambda view: view.revision == last)
        steps = [next(slow)["step"]]
        while steps[-1] < 300:
            steps.append(next(slow)["step"])
    assert steps == sorted(set(steps))
    assert len(steps) < 200


def test_many_watchers_get_a_burst_in_few_views_and_all_end_with_the_last(served):
    attach(served)
    with grpc.insecure_channel(served.replicas[0]) as channel:
        streams = [rpc.WATCH.start(channel, rpc.WATCH.request(), PATIENCE) for _ in range(100)]
        assert all(next(s).HasField("view") and next(s).HasField("synced") for s in streams)
        start = time.monotonic()
        for sequence in range(1, 51):
            report(served, sequence, {**READY, "reason": str(sequence)})
        rests = (time.monotonic() - start) / 0.1
        for stream in streams:
            sent = itertools.takewhile(lambda sent: sent.view.state.reason != "50", stream)
            assert len(list(sent)) <= rests + 2


def test_health_and_reflection(served):
    with grpc.insecure_channel(served.replicas[0]) as channel:
        for service in ("", rpc.SERVICE):
            request = health_pb2.HealthCheckRequest(service=service)
            answer = health_pb2_grpc.HealthStub(channel).Check(request)
            assert answer.status == answer.SERVING
        reflected = ProtoReflectionDescriptorDatabase(channel)
        assert rpc.SERVICE in reflected.get_services()
        assert reflected.FindFileContainingSymbol(rpc.SERVICE).name == "launchlink/v1/service.proto"
