"""Declarations ⇄ protobuf."""

from __future__ import annotations

import base64
import zlib
from typing import Any

from google.protobuf.message import DecodeError

from launchlink.model.declarations import MAX_FIELDS, Declaration, prefer, require
from launchlink.model.errors import InvalidInput
from launchlink.model.features import FEATURES, Feature
from launchlink.wire.records import as_dataclass
from launchlink.wire.v1 import declaration_pb2 as pb
from launchlink.wire.values import decode_fields, encode_fields

_MAX_VARIABLE = 127 << 10  # Linux takes 128 KiB for each, with its name.


def encode_declaration(declaration: Declaration) -> pb.Declaration:
    features: list[dict[str, Any]] = [{f.kind: vars(f)} for f in declaration.features]
    return pb.Declaration(
        name=declaration.name,
        source=declaration.source,
        features=[pb.Feature(**feature) for feature in features],
        require=encode_fields(declaration.require),
        prefer=encode_fields(declaration.prefer),
    )


def decode_declaration(message: pb.Declaration) -> Declaration:
    """As it was sent, even by a newer release."""
    return Declaration(
        message.name,
        message.source,
        tuple(map(_decode_feature, message.features)),
        decode_fields(message.require),
        decode_fields(message.prefer),
    )


def check_declaration(message: pb.Declaration) -> Declaration:
    """Under the rules that the SDK applies, for a sender that may not be the SDK."""
    if len(message.require) + len(message.prefer) > MAX_FIELDS:
        raise InvalidInput(f"a declaration has at most {MAX_FIELDS} fields")
    if len(message.features) > MAX_FIELDS:
        raise InvalidInput(f"a declaration has at most {MAX_FIELDS} features")
    sent = decode_declaration(message)
    wants = [require(**sent.require), prefer(**sent.prefer)]
    checked = Declaration.of(sent.name, sent.source, [*sent.features, *wants])
    # An option of a newer release must not be dropped in silence.
    size = message.ByteSize()
    message.DiscardUnknownFields()
    if message.ByteSize() != size:
        raise InvalidInput("the declaration has parts that this launchlink is too old to know")
    return checked


def _decode_feature(message: pb.Feature) -> Feature:
    kind = message.WhichOneof("kind")
    if kind is None:
        return Feature()
    return as_dataclass(FEATURES[kind], getattr(message, kind))


def declaration_to_text(declaration: Declaration) -> str:
    """For an environment variable."""
    packed = zlib.compress(encode_declaration(declaration).SerializeToString())
    if len(text := base64.b64encode(packed).decode()) > _MAX_VARIABLE:
        raise InvalidInput(
            "the declaration is too large to hand to a command: use `launchlink declare`"
        )
    return text


def declaration_from_text(text: str) -> Declaration:
    try:
        message = pb.Declaration.FromString(zlib.decompress(base64.b64decode(text)))
    except (ValueError, zlib.error, DecodeError):
        raise InvalidInput("it is not as `launchlink run` set it") from None
    return check_declaration(message)
