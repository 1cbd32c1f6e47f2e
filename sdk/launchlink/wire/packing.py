"""Resolutions, gzipped. They travel from the engine and lie in the store in this form."""

import zlib

from launchlink.model.errors import InvalidInput
from launchlink.wire.rpc import MAX_REPORT, MAX_VIEW

_GZIP = 31
FAST, SMALL = 1, 6


def pack(data: bytes, level: int) -> bytes:
    if not data:
        return b""
    packer = zlib.compressobj(level, wbits=_GZIP)
    return packer.compress(data) + packer.flush()


def unpack(packed: bytes) -> bytes:
    if not packed:
        return b""
    unpacker = zlib.decompressobj(_GZIP)
    try:
        data = unpacker.decompress(packed, MAX_VIEW)
    except zlib.error:
        raise InvalidInput("the resolution is not valid gzip") from None
    if not unpacker.eof or unpacker.unused_data:
        raise InvalidInput(f"the resolution is not one gzip of at most {MAX_REPORT >> 10} KiB")
    return data


def unpacked_size(packed: bytes) -> int:
    """From gzip's trailer, which `unpack` verifies."""
    return int.from_bytes(packed[-4:], "little")


def as_field(number: int, message: bytes) -> bytes:
    """Protobuf's framing of a message inside another: a tag, then its length as a varint."""
    framing, size = [number << 3 | 2], len(message)
    while size > 127:
        framing.append(size & 127 | 128)
        size >>= 7
    return bytes([*framing, size]) + message
