"""What can be declared on an engine ⇄ protobuf, where it is called `Acceptance`."""

from __future__ import annotations

import types
import typing
from collections import ChainMap
from typing import Any, Literal

from launchlink.model.checker import Expansion
from launchlink.model.declarable import Declarable
from launchlink.model.schema import FieldSpec
from launchlink.model.values import to_value
from launchlink.wire.decode_cache import decode_cache
from launchlink.wire.records import decoder, encoder
from launchlink.wire.v1 import view_pb2 as pb
from launchlink.wire.values import decode_value, write_value
from launchlink.wire.views import LazyMap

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
    message = pb.Acceptance(
        secret_fields=[key for key, spec in specs if spec.secret],
        rejected_features={kind: tried.reason for kind, tried in features if tried.reason},
        features={kind: pb.Expansion(**encode(tried)) for kind, tried in features},
    )
    for key, spec in specs:
        if not spec.secret:
            _write_rule(message.fields[key], spec)
    return message


def decode_declarable(message: pb.Acceptance) -> Declarable:
    """A rule is decoded when it is read: a declaration names a few of the 600."""
    rules: Any = LazyMap(message.fields, _decode_rule)
    secrets = dict.fromkeys(message.secret_fields, FieldSpec("", Any, secret=True))
    decode = decoder(Expansion, pb.Expansion.DESCRIPTOR)
    rejected = {kind: Expansion(reason=why) for kind, why in message.rejected_features.items()}
    tried = {kind: decode(expansion) for kind, expansion in message.features.items()}
    return Declarable(ChainMap(secrets, rules), rejected | tried)


def declarable_in(view: pb.View) -> Declarable | None:
    if view.resolution.HasField("acceptance"):
        return decode_declarable(view.resolution.acceptance)
    return None


def _write_rule(rule: pb.FieldRule, spec: FieldSpec) -> None:
    _write_type(rule.type, spec.annotation)
    for choice in spec.choices:
        write_value(rule.choices.add(), to_value(choice))
    if spec.minimum is not None:
        rule.minimum = spec.minimum
    if spec.maximum is not None:
        rule.maximum = spec.maximum
    rule.pinned = spec.pinned


@decode_cache  # A fleet's engines have the same rules, but not the same features.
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


def _write_type(message: pb.Type, annotation: Any) -> None:
    message.name = name = _NAMES.get(typing.get_origin(annotation) or annotation, "object")
    for argument in () if name == "object" else typing.get_args(annotation):
        if name == "literal":
            write_value(message.options.add(), to_value(argument))
        else:
            _write_type(message.arguments.add(), argument)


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
