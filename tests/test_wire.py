"""The shortcuts in encoding and decoding give what the plain way would."""

import copy
import dataclasses
import json
import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

from launchlink import Origin, View, require
from launchlink.compare import view_from_json
from launchlink.model.resolution import Entry, Resolution
from launchlink.service.records import as_field
from launchlink.testing import ScriptedEngine
from launchlink.wire.report import ResolutionEncoder
from launchlink.wire.v1 import view_pb2
from launchlink.wire.views import decode_view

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
        sent = view_pb2.Resolution.FromString(encoder.encode(resolution))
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
    assert {field.name for field in dataclasses.fields(View)} - vars(type(view)).keys() == {"plan"}
