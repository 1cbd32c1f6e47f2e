"""The model's dataclasses ⇄ protobuf messages whose fields have the same names.

Only a time differs: `updated_at` is sent as `updated_unix_ms`.

Each codec is put together on first use, from the class's annotations and the message's descriptor.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable
from datetime import datetime, timedelta, timezone
from operator import attrgetter
from typing import Any

from launchlink.model.features import FEATURES, Feature
from launchlink.model.shapes import Shape, shapes_of
from launchlink.wire.values import decode_value, encode_value

Convert = Callable[[Any], Any]

_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
_YEAR_9999 = 253_370_764_800_000


@functools.cache
def encoder(kind: type, descriptor: Any) -> Callable[[Any], dict[str, Any]]:
    """Gives the message's keyword arguments. Parts are dicts too, which spares protobuf a copy."""
    encoders = [
        (name, (field := _field(kind, name, descriptor)).name, _encoder(shape, field))
        for name, shape in shapes_of(kind).items()
    ]
    return lambda record: {
        sent: encode(getattr(record, name)) if encode else getattr(record, name)
        for name, sent, encode in encoders
    }


@functools.cache
def decoder(kind: type, descriptor: Any) -> Convert:
    readers = [(name, reader(kind, name, descriptor)) for name in shapes_of(kind)]
    return lambda message: kind(**{name: read(message) for name, read in readers})


def reader(kind: type, name: str, descriptor: Any) -> Convert:
    """Decodes one field, given the whole message."""
    shape, field = shapes_of(kind)[name], _field(kind, name, descriptor)
    form, held = shape
    get, decode = attrgetter(field.name), _decoder(held if form == "optional" else shape, field)
    read: Convert = (lambda message: decode(get(message))) if decode else get
    if form == "optional" and not field.has_presence:
        return lambda message: read(message) or None
    if form in ("optional", "value"):
        return lambda message: read(message) if message.HasField(name) else None
    default = next(f.default for f in dataclasses.fields(kind) if f.name == name)
    if field.has_presence and default is not dataclasses.MISSING:  # Older senders leave it out.
        return lambda message: read(message) if message.HasField(name) else default
    return read


@functools.cache
def numbers(kind: Any, enum: Any) -> dict[Any, int]:
    """Of each word but UNKNOWN, which is never sent."""
    prefix = enum.values[0].name.removesuffix("UNSPECIFIED")
    known = (word for word in kind if word is not kind.UNKNOWN)
    return {word: enum.values_by_name[prefix + word.name].number for word in known}


@functools.cache
def words(kind: Any, enum: Any) -> dict[int, Any]:
    return {number: word for word, number in numbers(kind, enum).items()}


def _field(kind: type, name: str, descriptor: Any) -> Any:
    where = f"{kind.__name__}.{name}"
    form, held = shapes_of(kind)[name]
    sent = name.removesuffix("_at") + "_unix_ms" if form == "time" else name
    if (field := descriptor.fields_by_name.get(sent)) is None:
        raise TypeError(f"{where} has no field in the message {descriptor.full_name}")
    # Empty text can stand for None. A zero or an empty list cannot.
    if form == "optional" and not field.has_presence and held != ("scalar", str):
        raise TypeError(f"{where} can be None, so {field.full_name} must be optional")
    return field


def _map_value(field: Any) -> Any:
    return field.message_type.fields_by_name["value"]


def _encoder(shape: Shape, field: Any) -> Convert | None:
    """None for what protobuf takes as it stands."""
    form, held = shape
    match form:
        case "scalar":
            return None
        case "value":
            return encode_value
        case "time":
            return lambda time: round(time.timestamp() * 1000) if time else 0
        case "word":
            return numbers(held, field.enum_type).__getitem__
        case "record":
            return encoder(held, field.message_type)
        case "features":
            return lambda features: [_encode_feature(f, field.message_type) for f in features]
        case "set":
            return sorted
    if (encode := _encoder(held, _map_value(field) if form == "map" else field)) is None:
        return None
    match form:
        case "optional":
            return lambda item: None if item is None else encode(item)
        case "tuple":
            return lambda items: list(map(encode, items))
        case "map":
            return lambda items: {key: encode(item) for key, item in items.items()}


def _decoder(shape: Shape, field: Any) -> Convert | None:
    """None for what protobuf gives as the model has it."""
    form, held = shape
    match form:
        case "scalar":
            return None
        case "value":
            return decode_value
        case "time":
            return lambda ms: _EPOCH + timedelta(milliseconds=ms) if 0 < ms < _YEAR_9999 else None
        case "word":
            known, unknown = words(held, field.enum_type), held.UNKNOWN
            return lambda number: known.get(number, unknown)
        case "record":
            return decoder(held, field.message_type)
        case "features":
            return lambda messages: tuple(map(_decode_feature, messages))
        case "set":
            return frozenset
        case "tuple":
            each = _decoder(held, field)
            return (lambda items: tuple(map(each, items))) if each else tuple
        case "map":
            one = _decoder(held, _map_value(field))
            # Protobuf's own order differs from process to process.
            return lambda items: {k: one(items[k]) if one else items[k] for k in sorted(items)}
        case "optional":
            raise TypeError(f"{field.full_name} cannot hold None among its items")


def _encode_feature(feature: Any, descriptor: Any) -> dict[str, Any]:
    if (field := descriptor.fields_by_name.get(feature.kind)) is None:
        raise ValueError(f"the message {descriptor.full_name} has no kind {feature.kind}")
    return {feature.kind: encoder(feature.__class__, field.message_type)(feature)}


def _decode_feature(message: Any) -> Any:
    if (kind := message.WhichOneof("kind")) is None:
        return Feature()
    options = getattr(message, kind)
    return decoder(FEATURES[kind], options.DESCRIPTOR)(options)
