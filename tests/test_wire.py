"""The shortcuts in encoding and decoding give what the plain way would."""

import copy
import dataclasses
import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from hypothesis import given
from hypothesis import strategies as st

from launchlink import Client, NoSuchField, Origin, View, require
from launchlink.compare import check, view_from_json
from launchlink.model.resolution import Entry, Resolution
from launchlink.testing import ScriptedEngine
from launchlink.wire import rpc
from launchlink.wire.packing import as_field, unpack
from launchlink.wire.report import ResolutionEncoder
from launchlink.wire.v1 import view_pb2
from launchlink.wire.views import decode_view
from tests.commands import at_terminal, launchlink

KEYS = ("a", "b", "c")
VALUES = st.sampled_from([None, 0, False, 0.0, 1, True, "1", [], [1], {"k": 1}])
ENTRIES = st.builds(
    Entry, st.just("s"), st.dictionaries(st.sampled_from(KEYS), VALUES), st.just(Origin.RUNTIME)
)


@given(st.lists(st.lists(ENTRIES, max_size=40), max_size=5), st.integers(0, 3))
def test_an_encoder_that_remembers_sends_the_resolution_as_it_stands(steps, resolved_at):
    encoder, resolution = (
        ResolutionEncoder(dict.fromkeys(KEYS, "n")),
        Resolution(dict.fromkeys(KEYS)),
    )
    for number, entries in enumerate(steps):
        resolution = dataclasses.replace(
            resolution.extended(entries * 2), complete=number >= resolved_at
        )
        sent = view_pb2.Resolution.FromString(b"".join(map(unpack, encoder.encode(resolution))))
        view = decode_view(view_pb2.View(resolution=sent))
        assert repr(dict(view.fields)) == repr(resolution.fields if resolution.complete else {})
        assert (view.raw, view.history) == (resolution.raw, resolution.entries)


@pytest.mark.parametrize("size", [1, 127, 128, 16383, 16384, 1 << 21])
def test_framing_is_protobufs(size):
    assert as_field(1, b"a" * size) == view_pb2.View(name="a" * size).SerializeToString()


def test_a_view_that_decodes_lazily_behaves_as_a_plain_one(client):
    with ScriptedEngine(client.declare("a", require(page_size=8), source="s").env) as engine:
        engine.ready()
        view = client.get("a")
    plain = pickle.loads(pickle.dumps(view))
    assert type(plain) is View
    assert plain == view == copy.copy(view) != dataclasses.replace(view, stale=True)
    assert (repr(plain), plain.to_json()) == (repr(view), view.to_json())
    assert view_from_json(json.loads(json.dumps(view.to_json()))) == view
    with pytest.raises(TypeError, match="not iterable"):
        list(view)
    with pytest.raises(dataclasses.FrozenInstanceError):
        view.anything = "failed"
    # A new attribute that nothing decodes would read as its default, in silence.
    assert {field.name for field in dataclasses.fields(View)} - vars(type(view)).keys() == {
        "plan",
        "assumed",
        "unchecked",
    }


def test_a_view_with_a_nan_equals_its_copies(client):
    nan = float("nan")
    with ScriptedEngine(
        client.declare("a", require(x=nan), source="s").env, flags={"x": [nan]}
    ) as e:
        e.ready()
        view, again = client.get("a"), client.get("a")
    assert view == again == pickle.loads(pickle.dumps(view)) == view_from_json(view.to_json())
    assert (view.receipts, view.explain("x")) == (again.receipts, again.explain("x"))
    assert view != dataclasses.replace(view, fields={**view.fields, "x": 0.0})


def test_any_text_can_be_looked_up_in_a_view():
    view = View(name="a", fields={"page_size": 1})
    assert [key in view for key in ("--page-size", "a.b", "", 3)] == [True, False, False, False]
    with pytest.raises(NoSuchField):
        view["a.b"]


def test_what_a_newer_service_adds_spoils_only_itself(folder):
    def watch(request, _):
        newer = view_pb2.View(name="f/newer", previous={"phase": 99})
        newer.declarations.add(name="f", source="s").features.add().MergeFromString(b"\x9a\x06\0")
        newer.state.phase = 99
        newer.state.receipts.add(source="s", field="x", origin=99, outcome=99)
        newer.resolution.history.add(source="s", origin=99)
        yield rpc.WATCH.response(view=newer)
        yield rpc.WATCH.response(view={"name": "f/ready", "state": {"phase": "PHASE_READY"}})
        yield rpc.WATCH.response(synced={})

    def get(request, context):
        return next(sent for sent in watch(request, context) if sent.view.name == request.name)

    coding = {"response_serializer": lambda message: message.SerializeToString()}
    methods = {
        "Watch": grpc.unary_stream_rpc_method_handler(watch, **coding),
        "Get": grpc.unary_unary_rpc_method_handler(get, rpc.GET.request.FromString, **coding),
    }
    handler = grpc.method_handlers_generic_handler(rpc.SERVICE, methods)
    server = grpc.server(ThreadPoolExecutor(), [handler])
    server.add_insecure_port(address := f"unix:{folder}/newer.sock")
    server.start()
    try:
        with Client(address) as client:
            newer, _ = client.list()
            assert [view.name for view in client.ready_under("f", 1)] == ["f/ready"]
        assert "f/newer  unknown" in at_terminal("list", "--address", address)
        assert "f/newer: unknown" in launchlink("get", "f/newer", "--address", address).stdout
    finally:
        server.stop(None)
    (receipt,), (entry,) = newer.receipts, newer.history
    words = newer.phase, newer.previous.phase, receipt.origin, receipt.outcome, entry.origin
    assert set(words) == {"unknown"} and receipt.field == "x"
    assert not (newer.phase.live or newer.phase.ended)
    assert [finding.rule for finding in check([newer])] == ["unresolved"]
    assert view_from_json({**newer.to_json(), "phase": "draining"}) == newer
