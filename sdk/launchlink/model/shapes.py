"""What a dataclass's annotations say of its fields. The protobuf and JSON codecs follow this."""

from __future__ import annotations

import dataclasses
import functools
import types
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from launchlink.model.features import Feature
from launchlink.model.notices import Notice
from launchlink.model.phases import Word

Form = Literal[
    "scalar", "value", "time", "word", "record", "features", "optional", "tuple", "set", "map"
]
Shape = tuple[Form, Any]
"""A form with its class or, for the last four, with the shape of what it holds."""


@functools.cache
def shapes_of(kind: type) -> Mapping[str, Shape]:
    hints = get_type_hints(kind, localns={"Value": Any})  # A value has codecs of its own.
    names = (field.name for field in dataclasses.fields(kind))
    return {name: _shape(hints[name], f"{kind.__name__}.{name}") for name in names}


def _shape(hint: Any, where: str) -> Shape:
    if hint in (str, int, bool, float):
        return "scalar", hint
    if hint is Notice:  # Its code travels apart, in `notice_codes`.
        return "scalar", str
    if hint is Any:
        return "value", hint
    if hint == datetime | None:
        return "time", hint
    origin, held = get_origin(hint), get_args(hint)
    if origin in (Union, types.UnionType) and held[1:] == (types.NoneType,):
        return "optional", _shape(held[0], where)
    if origin is Sequence or (origin is tuple and held[1:] == (...,)):
        return ("features", Feature) if held[0] is Feature else ("tuple", _shape(held[0], where))
    if origin is frozenset and held == (str,):
        return "set", _shape(str, where)
    if origin is Mapping and held[0] is str:
        return "map", _shape(held[1], where)
    if origin is None and isinstance(hint, type) and issubclass(hint, Word):
        return "word", hint
    if dataclasses.is_dataclass(hint):
        return "record", hint
    raise TypeError(f"{where}: no codec takes a {hint}")
