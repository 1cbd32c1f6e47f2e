"""A view that was sent is written from remembered parts. Its text must not show that."""

import copy
import json

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from launchlink import Entry, View
from launchlink.model.json_text import json_text
from launchlink.model.state import State
from launchlink.wire import decode_cache, unparsed
from launchlink.wire.state import encode_entry, encode_state
from launchlink.wire.v1 import view_pb2 as pb
from launchlink.wire.values import encode_value
from launchlink.wire.view_text import ViewWriter
from launchlink.wire.views import decode_view
from tests.model.test_codecs import VALUES, records

quick = settings(max_examples=40, suppress_health_check=[HealthCheck.too_slow])
DOCUMENTS = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e300, 1e300) | st.text(max_size=4),
    lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=12,
)
KEYS = st.sampled_from(["a", "a b", "a_b", "B", "", "é", "$x", '"', "\n"])
FIELDS = st.dictionaries(KEYS, st.tuples(VALUES, VALUES, st.booleans(), st.sampled_from("né")))


@given(DOCUMENTS)
def test_any_document_is_written_as_by_json(document):
    assert json_text(document, None) == json.dumps(document)
    assert json_text(document, "") == json.dumps(document, indent=2)


def as_sent(state, fields, changed, history, resolved):
    """In two parts, as the service joins them. The second replaces some of the fields."""
    parts = [pb.View(name="a", state=encode_state(state)), pb.View()]
    for part, listed in zip(parts, (fields, changed), strict=True):
        for key, (raw, value, explicit, namespace) in listed.items():
            field = pb.Field(raw=encode_value(raw), explicit=explicit, namespace=namespace)
            if resolved:
                field.value.CopyFrom(encode_value(value))
            part.resolution.fields[key].CopyFrom(field)
    parts[1].resolution.history.extend(map(encode_entry, history))
    return decode_view(unparsed.View.FromString(b"".join(p.SerializeToString() for p in parts)))


@quick
@given(
    records(State),
    st.lists(records(Entry), max_size=2),
    st.lists(st.tuples(FIELDS, FIELDS, st.booleans()), min_size=1, max_size=3),
)
def test_each_view_of_a_fleet_is_written_as_its_plain_self(state, history, fleet):
    lines, indented = ViewWriter(None), ViewWriter("")
    for fields, changed, resolved in fleet * 2:
        view = as_sent(state, fields, changed, history, resolved)
        now = dict(sorted((fields | changed).items()))
        plain = View(
            name="a",
            **vars(state),
            raw={key: parts[0] for key, parts in now.items()},
            fields={key: parts[1] for key, parts in now.items() if resolved},
            explicit=frozenset(key for key, parts in now.items() if parts[2]),
            namespaces={key: parts[3] for key, parts in now.items()},
            history=tuple(history),
        )
        assert view == plain
        for each in (view, copy.deepcopy(view)):
            assert lines.text(each) == json.dumps(view.to_json())
            assert indented.text(each) == json.dumps(view.to_json(), indent=2)


def test_a_reader_that_changes_a_value_changes_no_other_view():
    ours, theirs = (as_sent(State(), {}, {}, [Entry("rule", {"x": [1]})], True) for _ in "12")
    ours.history[0].fields["x"].append(2)
    assert theirs.history[0].fields["x"] == [1]


def test_what_is_remembered_is_bounded_in_bytes():
    memo = decode_cache.Memo(len)
    for number in range(100):
        assert memo[bytes([number]) * 100_000] == 100_000
        assert sum(map(len, memo)) < 3_000_000
