"""Decodes once what is sent often. Callers share the results, and must not change them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

K = TypeVar("K")
T = TypeVar("T")

# In bytes of keys. Each key counts for a little more, so that small ones are bounded too.
_ROOM = 2 << 20
_OVERHEAD = 256


class Memo(dict[K, T]):
    """Makes what it lacks, and starts afresh when it is full. A hit runs no Python code."""

    def __init__(self, make: Callable[[K], T], size: Callable[[Any], int] = len) -> None:
        self._make, self._size, self._used = make, size, 0

    def __missing__(self, key: K) -> T:
        if self._used > _ROOM:
            self.clear()
            self._used = 0
        self._used += self._size(key) + _OVERHEAD
        made = self[key] = self._make(key)
        return made


def decode_cache(decode: Callable[[Any], T]) -> Callable[[Any], T]:
    """For a message that most views repeat."""
    memo: Memo[tuple[Any, bytes], T] = Memo(
        lambda key: decode(key[0].FromString(key[1])), size=lambda key: len(key[1])
    )
    return lambda message: memo[message.__class__, message.SerializeToString(deterministic=True)]
