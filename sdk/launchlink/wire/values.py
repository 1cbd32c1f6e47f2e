"""Values ⇄ protobuf."""

from __future__ import annotations

from launchlink.model.values import Masked, Opaque, Redacted, Scalar, Untyped, Value
from launchlink.wire.v1 import value_pb2 as pb

_UNKNOWN = Opaque("unknown")
# Big integers can be chosen to hash alike, which would make a map of them quadratic to build.
_MAX_BIG_KEYS = 64


def encode_value(value: Value) -> pb.Value:
    message = pb.Value()
    write_value(message, value)
    return message


def write_value(message: pb.Value, value: Value) -> None:
    match value:
        case None:
            message.null_value.SetInParent()
        case bool():
            message.bool_value = value
        case int() if -(2**63) <= value < 2**63:
            message.int_value = value
        case int():
            message.big_int_value = str(value)
        case float():
            message.float_value = value
        case str():
            message.text_value = value
        case bytes():
            message.bytes_value = value
        case list():
            message.list_value.SetInParent()
            for item in value:
                write_value(message.list_value.items.add(), item)
        case dict():
            message.map_value.SetInParent()
            for key, item in value.items():
                message.map_value.items.add(key=encode_value(key), value=encode_value(item))
        case Masked():
            write_value(message, value.shown)
        case Redacted():
            message.redacted_value.SetInParent()
        case Opaque(name):
            message.opaque_value = name
        case Untyped(text):
            message.untyped_value = text


def decode_value(message: pb.Value) -> Value:
    """Never fails, so one engine's odd value breaks no reader of the fleet."""
    match kind := message.WhichOneof("kind"):
        case "null_value":
            return None
        case "big_int_value":
            try:
                return int(message.big_int_value)
            except ValueError:
                return _UNKNOWN
        case "list_value":
            return [decode_value(item) for item in message.list_value.items]
        case "map_value":
            pairs = [(decode_value(i.key), decode_value(i.value)) for i in message.map_value.items]
            if sum(type(key) is int and abs(key) > 2**64 for key, _ in pairs) > _MAX_BIG_KEYS:
                return _UNKNOWN
            mapped = {key: value for key, value in pairs if isinstance(key, Scalar)}
            return mapped if all(isinstance(key, Scalar) for key, _ in pairs) else _UNKNOWN
        case "redacted_value":
            return Redacted()
        case "opaque_value":
            return Opaque(message.opaque_value)
        case "untyped_value":
            return Untyped(message.untyped_value)
        case None:
            return _UNKNOWN
    scalar: Scalar = getattr(message, kind)
    return scalar
