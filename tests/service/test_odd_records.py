"""A record that the service has taken spoils only itself, on SQLite and on etcd."""

import contextlib
import gzip
import io
import json
import logging
import random

import grpc
import pytest
from google.protobuf.message import DecodeError

from launchlink import (
    Client,
    Conflict,
    InvalidInput,
    KvEvents,
    LaunchlinkError,
    Redacted,
    Rejected,
    Snapshot,
    Untyped,
    prefer,
    require,
)
from launchlink.compare import diff
from launchlink.service.state import judging
from launchlink.wire import rpc
from launchlink.wire.v1 import declaration_pb2, view_pb2
from launchlink.wire.values import encode_value
from tests.commands import as_json, launchlink
from tests.costly_requests import boot, declaration, declare, fields_of, send
from tests.odd_records import nested, odd
from tests.released import LAST
from tests.support import PATIENCE, Served, health, service_process

INTEGER = {"name": "int"}


@pytest.fixture(params=["sqlite", "etcd"])
def served(request, folder):
    url = request.getfixturevalue("etcd_url") if request.param == "etcd" else None
    with Served(folder, url, lease=600) as service:
        yield service


def boot_with_type(served, name, kind):
    rules = {"fields": {"x": view_pb2.FieldRule(type=kind)}}
    boot(served.address, name, fields=fields_of(x=0), acceptance=rules)


def literal(*options):
    return {"name": "literal", "options": list(map(encode_value, options))}


@pytest.mark.parametrize(
    "kind",
    [
        {"name": "union", "arguments": [literal([]), INTEGER]},
        {"name": "union", "arguments": [INTEGER], "options": [encode_value("no expression")]},
    ],
    ids=["a list among the options", "text among the members"],
)
def test_a_type_that_python_cannot_spell_is_judged_like_any_other(served, client, kind):
    boot_with_type(served, "a/0", kind)
    client.declare("a", require(x=1), source="s", next_start=True)
    assert list(map(str, client.get("a/0").pending)) == ["x from 0 to 1"]
    client.exited(client.get("a/0"), 0)
    client.declare("a", require(x=2), source="s")
    with pytest.raises(Rejected, match="an integer"):
        client.declare("a", require(x="text"), source="s")


@pytest.mark.parametrize("trouble", ["fails", "is slow"])
def test_an_engine_that_cannot_be_judged_is_stale_and_has_no_say(
    served, client, monkeypatch, trouble
):
    if trouble == "fails":
        boot_with_type(served, "a/odd", {"name": "bytes"})
        readable = judging.declarable_in
        monkeypatch.setattr(
            judging, "declarable_in", lambda view: 1 / 0 if "odd" in view.name else readable(view)
        )
    else:
        boot_with_type(served, "a/odd", literal(*range(-90_000, 0)))
    client.declare("a", require(x=1), source="s", next_start=True)
    assert [(each.field, each.next) for each in client.get("a/odd").pending] == [("x", 1)]
    boot_with_type(served, "a/plain", INTEGER)
    with pytest.raises(Rejected, match="an integer"):
        client.declare("a", require(x=b"bytes"), source="s", next_start=True)
    effects = client.preview("a", require(x="text"), source="s").effects
    assert {each.name: list(each.rejected) for each in effects} == {"a/odd": [], "a/plain": ["x"]}


def test_an_engine_cannot_pass_off_its_own_entry_as_a_rejection_of_a_launchers(served, client):
    forged = {"origin": "ORIGIN_LOCAL", "name": "a", "source": "s", "rejected": {"x": "no"}}
    boot(served.address, "a/0", fields=fields_of(x=0), history=[forged])
    assert not client.preview("a", require(x=1), source="s").rejected


def test_a_secret_that_an_engine_reports_is_not_repeated_in_what_is_pending(served, client):
    boot(served.address, "a/0", fields=fields_of(x="password=hunter22"))
    client.declare("a", require(x=""), source="s", next_start=True)
    assert [each.now for each in client.get("a/0").pending] == [Redacted()]


def test_the_escapes_of_json_do_not_let_a_secret_into_a_declaration():
    with pytest.raises(InvalidInput, match="holds a secret"):
        require(x=Untyped('{"\\u0070assword": "hunter22", "y": "\\u005c"}'))


def boot_with_nested_receipt(address, lists):
    receipt = view_pb2.Receipt(origin="ORIGIN_LOCAL", outcome="OUTCOME_APPLIED")
    nested(receipt.effective, lists)
    boot(address, f"a/{lists}", {"receipts": [receipt]})


def test_a_state_that_no_reader_could_parse_is_refused(served, client):
    boot_with_nested_receipt(served.address, 48)
    with pytest.raises(InvalidInput, match="the state is malformed, or a value is nested too"):
        boot_with_nested_receipt(served.address, 49)
    assert [len(view.receipts) for view in client.list()] == [1, 0]


def test_a_report_that_would_be_too_much_to_store_or_to_replay_is_refused(served):
    fields = {f"x{number}": 1 for number in range(1000)}
    seal = [declaration("a", f"s{number}", **fields) for number in range(11)]
    with pytest.raises(InvalidInput, match="10000 receipts, not 11000"):
        send(served.address, rpc.ATTACH, name="a", incarnation="one", resume={"declarations": seal})
    with pytest.raises(InvalidInput, match="128 characters in its kind and version"):
        boot(served.address, "b", {"version": "1" * 129})
    with pytest.raises(InvalidInput, match="1000 fields or features in its launch"):
        boot(served.address, "c", {"launch_declaration": declaration("c", **fields, y=1)})


def test_a_seal_with_a_secret_is_refused_unless_the_service_knows_the_engine(served):
    resume = {"declarations": [declaration("a", x="password=hunter22")]}
    with pytest.raises(InvalidInput, match="holds a secret"):
        send(served.address, rpc.ATTACH, name="a", incarnation="one", resume=resume)
    boot(served.address, "a")
    again = send(served.address, rpc.ATTACH, name="a", incarnation="one", resume=resume)
    assert not again.seal.declarations


def test_padding_in_a_packed_report_counts_toward_the_size_of_the_view(served):
    identity = {"name": "a", "incarnation": "one"}
    seal = [declaration("a", source, x=b"." * 110_000) for source in "stuvw"]
    send(served.address, rpc.ATTACH, **identity, resume={"declarations": seal})
    state = send(served.address, rpc.GET, name="a").view.state
    for receipt in state.receipts:
        receipt.ClearField("declared")
    with gzip.GzipFile("x" * 1_030_000, "wb", fileobj=(padded := io.BytesIO())):
        pass  # Its header holds the file's name.
    requests = [identity, {"sequence": 1, "state": state, "changes": padded.getvalue()}]
    with grpc.insecure_channel(served.replicas[0]) as channel:
        session = channel.stream_stream(rpc.SESSION.path, None, rpc.SESSION.response.FromString)
        _, answer = session(rpc.SESSION.request(**each).SerializeToString() for each in requests)
    assert "a view has at most" in answer.why


@pytest.mark.long
def test_what_the_last_release_took_and_could_not_read_keeps_no_store_from_opening(folder, served):
    LAST.check_installed()
    served.stop()
    on_etcd = isinstance(served.store, str)
    store = f"{served.store}-old" if on_etcd else folder / "old.db"
    with service_process(folder, store=store, program=LAST.command) as old:
        boot(old.address, "a/plain")
        with contextlib.suppress(LaunchlinkError):  # It may fail to read what it has stored.
            boot_with_nested_receipt(old.address, 49)
    with service_process(folder, store=store) as new, Client(new.address) as client:
        client.declare("a", require(x=1), source="s", next_start=True)
        spoiled, plain = client.list()
    assert (spoiled.name, plain.name) == ("a/49", "a/plain")
    assert "nested too deeply" in spoiled.notices[0]


def boot_odd_engines(address, chance, count):
    """Their names. Each part that the service refuses is dropped, until it takes the report."""
    for name in (f"fleet/{number}" for number in range(count)):
        identity = {"name": name, "incarnation": "one"}
        attach = odd(rpc.ATTACH.request(), chance)
        attach.MergeFrom(rpc.ATTACH.request(**identity))
        attach.ClearField("expect")
        try:
            taken = send(address, rpc.ATTACH, **parts_of(attach)).seal.declarations
        except (InvalidInput, DecodeError):
            attach.observe, taken = False, []
            send(address, rpc.ATTACH, **identity, resume={})
        state = odd(view_pb2.EngineState(), chance)
        state.phase, state.detached = view_pb2.PHASE_READY, False
        state.mode = "observe" if attach.observe else state.mode
        answers = send(address, rpc.GET, name=name).view.state.receipts if taken else []
        parts = [{key: part} for key, part in parts_of(state).items()]
        kept = {"phase": state.phase, "mode": state.mode, "receipts": list(answers)}
        resolution = odd(view_pb2.Resolution(), chance)
        for sequence, part in enumerate([parts_of(state), *parts], 1):
            trial = {**kept, **part, "receipts": [*answers, *part.get("receipts", ())]}
            with contextlib.suppress(InvalidInput, DecodeError):
                report = {"sequence": sequence, "state": trial, "resolution": resolution}
                send(address, rpc.REPORT, **identity, **report)
                kept = trial
                if sequence == 1:
                    break
        yield name


def parts_of(message):
    return {field.name: part for field, part in message.ListFields()}


def declare_oddly(address, client, chance):
    declared = declaration_pb2.Declaration(name="fleet", source=chance.choice("st"))
    for key in chance.sample(["x", "y", "page_size", "tp_size"], 2):
        odd(chance.choice([declared.require, declared.prefer])[key], chance, 4)
    with contextlib.suppress(InvalidInput, DecodeError, Rejected, Conflict):
        for answer in send(address, rpc.PREVIEW, declaration=declared):
            assert not answer.HasField("effect") or answer.effect.name.startswith("fleet/")
        declare(address, declared, force=chance.random() < 0.5)
        return True
    return False


@pytest.mark.long
def test_fuzzed_records_fail_nothing_that_others_do(served, client, caplog):
    caplog.set_level(logging.INFO, "launchlink.service")
    chance, address = random.Random(1), served.address
    boot(address, "fleet/plain", fields=fields_of(x=0))
    names = sorted(["fleet/plain", *boot_odd_engines(address, chance, 40)])
    assert sum(declare_oddly(address, client, chance) for _ in range(25)) > 8
    client.declare("fleet", Snapshot(), KvEvents(), source="u", next_start=True, force=True)
    json.dumps(client.preview("fleet", prefer(x=Untyped("[1]")), source="u").to_json())

    views = client.list()
    assert [view.name for view in views] == names
    resolved = [view for view in views if view.fields]
    assert len(resolved) > 15
    assert client.get("fleet/plain").stale
    for view in resolved:
        json.dumps([each.to_json() for each in diff(view, client.get("fleet/plain"))])
    assert client.ready_under("fleet", 1, timeout=PATIENCE)
    with contextlib.closing(client.watch()) as watch:
        assert [next(watch).name for _ in names] == names
    assert "fleet/plain" in launchlink("list").stdout
    assert [view["name"] for view in as_json("list")] == names
    assert "fleet/plain is stale" in launchlink("check", "fleet", status=1).stdout

    client.withdraw("fleet", source="u")
    for view in views:
        client.exited(view, 1)
        send(address, rpc.ATTACH, name=view.name, incarnation="two")
    assert all(health(replica) == "SERVING" for replica in served.replicas)
    served.stop()
    served.start()
    with Client(address) as again:
        assert {each.name for each in again.history()} >= set(names)
        for view in views:
            assert again.get(view.name, revision=view.revision).incarnation == "one"
    assert "fleet/plain" in launchlink("history").stdout
    assert [line for line in caplog.messages if "Error" in line and "not-judged" in line] == []
    assert [record for record in caplog.records if record.levelno > logging.INFO] == []
