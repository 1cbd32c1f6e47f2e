"""What can be declared on an engine ⇄ protobuf, where it is called `Acceptance`."""

from __future__ import annotations

import types
import typing
from typing import Any, Literal

from launchlink.model.checker import Expansion
from launchlink.model.declarable import Declarable
from launchlink.model.schema import FieldSpec
from launchlink.model.values import to_value
from launchlink.wire.decode_cache import decode_cache
from launchlink.wire.records import decoder, encoder
from launchlink.wire.v1 import view_pb2 as pb
from launchlink.wire.values import decode_value, encode_value

_TYPES: dict[str, Any] = {
    "null": type(None),
    "bool": bool,
    "int": int,
    "float": float,
    "text": str,
    "bytes": bytes,
    "list": list,
    "map": dict,
    "union": typing.Union,
    "literal": Literal,
    "any": Any,
    "object": object,
}
_NAMES = {kind: name for name, kind in _TYPES.items()} | {types.UnionType: "union"}


def encode_declarable(declarable: Declarable) -> pb.Acceptance:
    specs, features = declarable.fields.items(), declarable.features.items()
    encode = encoder(Expansion, pb.Expansion.DESCRIPTOR)
    return pb.Acceptance(
        fields={key: _encode_rule(spec) for key, spec in specs if not spec.secret},
        secret_fields=[key for key, spec in specs if spec.secret],
        rejected_features={kind: tried.reason for kind, tried in features if tried.reason},
        features={kind: pb.Expansion(**encode(tried)) for kind, tried in features},
    )


@decode_cache  # A fleet's engines say the same.
def decode_declarable(message: pb.Acceptance) -> Declarable:
    rules = {key: _decode_rule(rule) for key, rule in message.fields.items()}
    secrets = dict.fromkeys(message.secret_fields, FieldSpec("", Any, secret=True))
    decode = decoder(Expansion, pb.Expansion.DESCRIPTOR)
    rejected = {kind: Expansion(reason=why) for kind, why in message.rejected_features.items()}
    tried = {kind: decode(expansion) for kind, expansion in message.features.items()}
    return Declarable(rules | secrets, rejected | tried)


def declarable_in(view: pb.View) -> Declarable | None:
    if view.resolution.HasField("acceptance"):
        return decode_declarable(view.resolution.acceptance)
    return None


def _encode_rule(spec: FieldSpec) -> pb.FieldRule:
    return pb.FieldRule(
        type=_encode_type(spec.annotation),
        choices=[encode_value(to_value(choice)) for choice in spec.choices],
        minimum=spec.minimum,
        maximum=spec.maximum,
        pinned=spec.pinned,
    )


def _decode_rule(rule: pb.FieldRule) -> FieldSpec:
    return FieldSpec(
        "",
        _decode_type(rule.type),
        remote=True,
        choices=tuple(map(decode_value, rule.choices)),
        minimum=rule.minimum if rule.HasField("minimum") else None,
        maximum=rule.maximum if rule.HasField("maximum") else None,
        pinned=rule.pinned,
    )


def _encode_type(annotation: Any) -> pb.Type:
    name = _NAMES.get(typing.get_origin(annotation) or annotation, "object")
    arguments = () if name == "object" else typing.get_args(annotation)
    if name == "literal":
        return pb.Type(name=name, options=[encode_value(to_value(each)) for each in arguments])
    return pb.Type(name=name, arguments=map(_encode_type, arguments))


def _decode_type(message: pb.Type) -> Any:
    kind = _TYPES.get(message.name, Any)
    if kind is Literal:
        arguments = tuple(map(decode_value, message.options))
    else:
        arguments = tuple(map(_decode_type, message.arguments))
    match message.name, len(arguments):
        case ("union" | "literal", 0):
            return Any
        case ("union" | "literal", _) | ("list", 1) | ("map", 2):
            # A subscript would hash the arguments, compile any text, and remember the result.
            return types.GenericAlias(kind, arguments)
    return kind
