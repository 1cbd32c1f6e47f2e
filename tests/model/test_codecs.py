"""The codecs follow the model's fields, so nothing here lists them."""

import dataclasses
import json
from collections.abc import Mapping
from datetime import datetime, timezone
from pathlib import Path

import pytest
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from launchlink import Capacity, Entry, InvalidInput, Opaque, Phase, Redacted, View
from launchlink.model.features import FEATURES
from launchlink.model.record_json import json_writer
from launchlink.model.shapes import shapes_of
from launchlink.model.state import State
from launchlink.model.view_json import json_reader, view_from_json
from launchlink.wire.records import decoder, encoder, reader
from launchlink.wire.state import decode_state, encode_state
from launchlink.wire.v1 import view_pb2 as pb
from launchlink.wire.views import decode_view

RELEASED = Path(__file__).with_name("view-0.1.0.json")
BY_ASPECT = {"fields", "raw", "explicit", "namespaces", "history", "environment"}
NOT_IN_THE_MESSAGE = {View: {*shapes_of(State), *BY_ASPECT, "plan", "assumed", "unchecked"}}
NOT_IN_THE_CLASS = {View: {"state", "resolution"}, State: {"notice_codes"}}
PROTO = descriptor_pb2.FieldDescriptorProto
SCALAR_TYPES = {
    str: {PROTO.TYPE_STRING},
    bool: {PROTO.TYPE_BOOL},
    float: {PROTO.TYPE_DOUBLE},
    int: {PROTO.TYPE_UINT32, PROTO.TYPE_UINT64, PROTO.TYPE_INT32, PROTO.TYPE_INT64},
}


def check_alike(kind, descriptor):
    names = shapes_of(kind).keys() - NOT_IN_THE_MESSAGE.get(kind, set())
    fields = {field.name.replace("_unix_ms", "_at"): field for field in descriptor.fields}
    assert names == fields.keys() - NOT_IN_THE_CLASS.get(kind, set()), kind
    for name in names:
        reader(kind, name, descriptor)
        (form, held), field = shapes_of(kind)[name], fields[name]
        while form in ("optional", "tuple", "set", "map"):
            field = field.message_type.fields_by_name["value"] if form == "map" else field
            form, held = held
        if form == "scalar":
            assert field.type in SCALAR_TYPES[held], field.full_name
        elif form == "value":
            assert field.message_type.name == "Value", field.full_name
        elif form == "time":
            assert field.type == PROTO.TYPE_UINT64
        elif form == "word":
            assert len(field.enum_type.values) == len(held)  # UNSPECIFIED there, UNKNOWN here.
        elif form == "record":
            check_alike(held, field.message_type)
        else:
            assert set(field.message_type.fields_by_name) == set(FEATURES)
            for option in field.message_type.fields:
                check_alike(FEATURES[option.name], option.message_type)


@pytest.mark.parametrize(
    ("kind", "message"), [(View, pb.View), (State, pb.EngineState), (Entry, pb.Entry)]
)
def test_the_model_and_the_proto_have_the_same_fields(kind, message):
    check_alike(kind, message.DESCRIPTOR)


# Any such text and any such count passes the checks of every class.
TEXT = st.text(st.characters(categories=["L", "N", "P", "So"]), max_size=3).map("ipc://".__add__)
SCALARS = {
    str: TEXT,
    int: st.integers(1, 65534),
    bool: st.booleans(),
    float: st.floats(allow_nan=False, allow_infinity=False),
}
VALUES = st.sampled_from(
    [None, 0, False, 2**70, float("nan"), "", b"\0", [], {1: [{"$a": 1}]}, Redacted(), Opaque("a")]
)


def records(kind):
    needed, optional = {}, {}
    for field in dataclasses.fields(kind):
        no_default = field.default is field.default_factory is dataclasses.MISSING
        (needed if no_default else optional)[field.name] = of_shape(shapes_of(kind)[field.name])
    if kind is Capacity:  # Its ranks must be below its size.
        optional["dp_ranks"] = st.sampled_from([(), (0,)])
    return st.fixed_dictionaries(needed, optional=optional).map(lambda parts: kind(**parts))


def of_shape(shape):
    form, held = shape
    match form:
        case "scalar":
            return SCALARS[held]
        case "value":
            return VALUES
        case "time":
            return st.none() | st.integers(1, 2**32).map(
                lambda s: datetime.fromtimestamp(s, timezone.utc)
            )
        case "word":
            return st.sampled_from([word for word in held if word != "unknown"])
        case "record":
            return records(held)
        case "features":
            return st.lists(st.one_of(*map(records, FEATURES.values())), unique_by=type).map(tuple)
        case "optional":
            return st.none() | of_shape(held)
        case "tuple":
            return st.lists(of_shape(held), max_size=2).map(tuple)
        case "set":
            return st.frozensets(of_shape(held), max_size=2)
        case "map":
            return st.dictionaries(TEXT, of_shape(held), max_size=2)


def sent(message):
    return type(message).FromString(message.SerializeToString())


def saved(document):
    return json.loads(json.dumps(document, allow_nan=False))


quick = settings(max_examples=60, suppress_health_check=[HealthCheck.too_slow])


@quick
@given(records(State))
def test_a_state_survives_protobuf(state):
    assert decode_state(sent(encode_state(state))) == state
    view = decode_view(sent(pb.View(name="a", state=encode_state(state))))
    assert view == View(name="a", **vars(state))


@quick
@given(records(Entry))
def test_an_entry_survives_protobuf(entry):
    message = pb.View(resolution={"history": [encoder(Entry, pb.Entry.DESCRIPTOR)(entry)]})
    assert decode_view(sent(message)).history == (entry,)


@quick
@given(records(View))
def test_a_view_survives_json(view):
    view = dataclasses.replace(view, raw={**view.fields, **view.raw})
    assert view_from_json(saved(view.to_json())) == view


@dataclasses.dataclass(frozen=True)
class Rack:
    row: int = 1


@dataclasses.dataclass(frozen=True)
class MadeUp:
    rack: Rack = dataclasses.field(default=Rack())
    spares: tuple[Rack, ...] = ()
    watts: int | None = None
    url: str | None = None
    labels: Mapping[str, str] = dataclasses.field(default_factory=dict)


def made_up_message(without=None, optional=True):
    file = descriptor_pb2.FileDescriptorProto(name="made_up.proto", syntax="proto3")
    file.message_type.add(name="Rack").field.add(name="row", number=1, type="TYPE_UINT32")
    message = file.message_type.add(name="MadeUp")
    pair = message.nested_type.add(name="LabelsEntry", options={"map_entry": True})
    pair.field.add(name="key", number=1, type="TYPE_STRING")
    pair.field.add(name="value", number=2, type="TYPE_STRING")
    presence = {"proto3_optional": True, "oneof_index": 0} if optional else {}
    if optional:
        message.oneof_decl.add(name="_watts")
    many = {"type": "TYPE_MESSAGE", "label": "LABEL_REPEATED"}
    fields = {
        "rack": {"type": "TYPE_MESSAGE", "type_name": ".Rack"},
        "spares": {"type_name": ".Rack", **many},
        "watts": {"type": "TYPE_UINT32", **presence},
        "url": {"type": "TYPE_STRING"},
        "labels": {"type_name": ".MadeUp.LabelsEntry", **many},
    }
    for number, (name, field) in enumerate(fields.items(), 1):
        if name != without:
            message.field.add(name=name, number=number, **field)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("MadeUp"))


@pytest.mark.parametrize("fact", [MadeUp(), MadeUp(Rack(0), (Rack(3),), 0, "u", {"a": "b"})])
def test_a_new_fact_needs_only_its_class_and_its_message(fact):
    message = made_up_message()
    encode, decode = encoder(MadeUp, message.DESCRIPTOR), decoder(MadeUp, message.DESCRIPTOR)
    assert decode(sent(message(**encode(fact)))) == fact
    assert json_reader(MadeUp)(saved(json_writer(MadeUp)(fact))) == fact
    assert decode(message()) == json_reader(MadeUp)({}) == MadeUp()  # From an older release.


@pytest.mark.parametrize("codec", [encoder, decoder])
@pytest.mark.parametrize(
    ("mistake", "error"),
    [({"without": "url"}, "MadeUp.url has no field"), ({"optional": False}, "must be optional")],
)
def test_a_message_that_would_lose_a_fact_is_refused(codec, mistake, error):
    with pytest.raises(TypeError, match=error):
        codec(MadeUp, made_up_message(**mistake).DESCRIPTOR)


def test_an_annotation_without_a_codec_is_refused():
    with pytest.raises(TypeError, match=r"Odd\.x: no codec takes"):
        shapes_of(dataclasses.make_dataclass("Odd", [("x", int | str)]))


def holds(now, then):
    """Whether the JSON is the same, but for keys that have been added."""
    if isinstance(then, dict):
        return all(key in now and holds(now[key], item) for key, item in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(holds, now, then))
    return repr(now) == repr(then)


def test_a_view_that_the_release_saved_opens_whole():
    document = json.loads(RELEASED.read_text())
    view = view_from_json(document)
    assert (view.mode, view["odd"], view.kv.sources[0].topic) == ("enforce", {1: b"x"}, "kv")
    assert view.previous.phase is Phase.FAILED
    assert holds(saved(view.to_json()), document)


@pytest.mark.parametrize(
    ("spoil", "error"),
    [
        (lambda view: view.pop("phase"), "it lacks the key 'phase'"),
        (lambda view: view.pop("raw"), "it lacks the key 'raw'"),
        (lambda view: view["kv"].pop("sources"), "it lacks the key 'sources'"),
        (lambda view: view["receipts"][0].pop("outcome"), "it lacks the key 'outcome'"),
        (lambda view: view["kv"].pop("total_blocks"), "total_blocks"),
        (lambda view: view["kv"].update(page_size=0), "page_size must be an integer"),
        (lambda view: view.update(phase=3), "a phase is text"),
        (lambda view: view.update(fields=[]), "'list' object"),
    ],
)
def test_a_spoilt_view_is_refused(spoil, error):
    spoil(document := json.loads(RELEASED.read_text()))
    with pytest.raises(InvalidInput, match=f"^not a saved view: .*{error}"):
        view_from_json(document)
