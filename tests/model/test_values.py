import dataclasses
import enum
import json
import math
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from launchlink import Opaque, Redacted
from launchlink.model.values import Untyped, same, to_json, to_value
from launchlink.wire.v1 import value_pb2
from launchlink.wire.values import decode_value, encode_value

scalars = st.one_of(
    st.none(), st.booleans(), st.integers(), st.integers(-(2**80), 2**80), st.text(), st.binary()
)
values = st.recursive(
    scalars | st.floats() | st.just(Redacted()) | st.builds(Opaque, st.text()),
    lambda inner: st.lists(inner) | st.dictionaries(scalars, inner),
    max_leaves=12,
)


def over_the_wire(value):
    return decode_value(value_pb2.Value.FromString(encode_value(value).SerializeToString()))


@given(values)
def test_values_survive_the_wire_with_their_types(value):
    assert repr(over_the_wire(to_value(value))) == repr(value)


@given(values, values)
def test_json_is_strict_and_tells_different_values_apart(a, b):
    first, second = (json.dumps(to_json(value), allow_nan=False) for value in (a, b))
    assert first != second or same(a, b)


def test_a_map_cannot_pass_for_a_tag():
    assert to_json(math.inf) == {"$float": "inf"}
    assert to_json({"$float": "inf"}) == {"$map": [["$float", "inf"]]}


class Mode(enum.Enum):
    FAST = "fast"


@dataclasses.dataclass
class Graph:
    sizes: tuple
    mode: Mode


class Hostile(dict):
    def items(self):
        raise RuntimeError


def cycle():
    loop = []
    loop += [loop, loop]
    return loop


@pytest.mark.parametrize(
    ("thing", "value"),
    [
        ({10, 9, "a"}, [9, 10, "a"]),
        (Graph((1, 2), Mode.FAST), {"sizes": [1, 2], "mode": "fast"}),
        (Path("/a/b"), "/a/b"),
        ("caf\udce9", "caf\\udce9"),
        (Graph, Opaque(f"{__name__}.Graph")),
        ([1, json.dumps], [1, Opaque("json.dumps")]),
        (object(), Opaque("builtins.object")),
        ({(1, 2): 3}, {"[1, 2]": 3}),
        (Hostile(), Opaque(f"{__name__}.Hostile")),
        (cycle(), Opaque("builtins.list")),
        (range(10**12), Opaque("builtins.range")),
        ("x" * 200_000, Opaque("builtins.str")),
    ],
    ids=lambda _: "",
)
def test_any_object_becomes_a_value(thing, value):
    assert over_the_wire(to_value(thing)) == value


def test_same_is_stricter_and_kinder_than_equality():
    assert not same(True, 1)
    assert not same([0], [False])
    assert same(math.nan, math.nan)
    assert same(1, 1.0)


@pytest.mark.parametrize(
    ("text", "shown"),
    [("64", 64), ("1.10", "1.10"), ("007", "007"), ("0.5", 0.5), ("True", True), ("no", "no")],
)
def test_command_line_text_is_shown_as_a_number_only_if_that_loses_nothing(text, shown):
    assert repr(Untyped(text).apparent) == repr(shown)
