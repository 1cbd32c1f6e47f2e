"""Decodes once what is sent often."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")

_SMALL = 2048


def remembering(decode: Callable[[Any], T]) -> Callable[[Any], T]:
    """For a part that most views repeat. Callers share its results, and must not change them."""

    @functools.lru_cache(maxsize=1024)
    def known(kind: Any, data: bytes) -> T:
        return decode(kind.FromString(data))

    def read(message: Any) -> T:
        data = message.SerializeToString(deterministic=True)
        return known(message.__class__, data) if len(data) <= _SMALL else decode(message)

    return read
