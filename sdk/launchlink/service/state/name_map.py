"""A map by engine name."""

import bisect
from typing import Generic, TypeVar

T = TypeVar("T")


class NameMap(Generic[T]):
    """Items by name, which finds those below a name without looking at the rest."""

    def __init__(self) -> None:
        self._items: dict[str, T] = {}
        self._names: list[str] = []

    def get(self, name: str) -> T | None:
        return self._items.get(name)

    def put(self, name: str, item: T | None) -> None:
        if item is not None:
            if name not in self._items:
                bisect.insort(self._names, name)
            self._items[name] = item
        elif self._items.pop(name, None) is not None:
            del self._names[bisect.bisect_left(self._names, name)]

    def items(self) -> list[tuple[str, T]]:
        """Safe to call from another thread."""
        return list(self._items.copy().items())

    def names_under(self, prefix: str) -> list[str]:
        """The name itself and all below it, sorted."""
        if not prefix:
            return self._names.copy()
        start, end = (bisect.bisect_left(self._names, prefix + edge) for edge in "/0")  # 0 is next.
        below = self._names[start:end]
        return [prefix, *below] if prefix in self._items else below

    def under(self, prefix: str) -> dict[str, T]:
        return {name: self._items[name] for name in self.names_under(prefix)}
