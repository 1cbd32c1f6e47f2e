"""Declarations ⇄ protobuf."""

from __future__ import annotations

import base64
import zlib
from dataclasses import replace

from google.protobuf.message import DecodeError

from launchlink.model.declarations import MAX_FIELDS, Declaration
from launchlink.model.errors import InvalidInput
from launchlink.wire.records import decoder, encoder
from launchlink.wire.v1 import declaration_pb2 as pb

_MAX_VARIABLE = 127 << 10  # Linux takes 128 KiB for each, with its name.


def encode_declaration(declaration: Declaration) -> pb.Declaration:
    return pb.Declaration(**encoder(Declaration, pb.Declaration.DESCRIPTOR)(declaration))


def decode_declaration(message: pb.Declaration) -> Declaration:
    """As it was sent, even by a newer release."""
    declaration: Declaration = decoder(Declaration, pb.Declaration.DESCRIPTOR)(message)
    return declaration


def check_declaration(message: pb.Declaration) -> Declaration:
    """Under the rules that the SDK applies, for a sender that may not be the SDK."""
    if len(message.require) + len(message.prefer) > MAX_FIELDS:
        raise InvalidInput(f"a declaration has at most {MAX_FIELDS} fields")
    if len(message.features) > MAX_FIELDS:
        raise InvalidInput(f"a declaration has at most {MAX_FIELDS} features")
    sent = decode_declaration(message)
    checked = replace(Declaration.of(sent.name, sent.source, [sent]), declared_at=sent.declared_at)
    # An option of a newer release must not be dropped in silence.
    size = message.ByteSize()
    message.DiscardUnknownFields()
    if message.ByteSize() != size:
        raise InvalidInput("the declaration has parts that this launchlink is too old to know")
    return checked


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
