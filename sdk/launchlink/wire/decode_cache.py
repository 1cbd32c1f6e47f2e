"""Decodes once what is sent often."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")

_SMALL = 2048


def decode_cache(decode: Callable[[Any], T]) -> Callable[[Any], T]:
    """For a part that most views repeat. Callers share its results, and must not change them."""

    def parse(kind: Any, data: bytes) -> T:
        return decode(kind.FromString(data))

    small, large = functools.lru_cache(1024)(parse), functools.lru_cache(16)(parse)

    def read(message: Any) -> T:
        data = message.SerializeToString(deterministic=True)
        return (small if len(data) <= _SMALL else large)(message.__class__, data)

    return read
