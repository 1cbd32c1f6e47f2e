"""Ways to encode and decode once what is sent often."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")

_SMALL = 2048


def as_field(number: int, message: bytes) -> bytes:
    """Protobuf's framing of a message inside another: a tag, then its length as a varint."""
    framing, size = [number << 3 | 2], len(message)
    while size > 127:
        framing.append(size & 127 | 128)
        size >>= 7
    return bytes([*framing, size]) + message


def remembering(decode: Callable[[Any], T]) -> Callable[[Any], T]:
    """For a part that most views repeat. Callers share its results, and must not change them."""

    @functools.lru_cache(maxsize=1024)
    def known(kind: Any, data: bytes) -> T:
        return decode(kind.FromString(data))

    def read(message: Any) -> T:
        data = message.SerializeToString(deterministic=True)
        return known(message.__class__, data) if len(data) <= _SMALL else decode(message)

    return read
