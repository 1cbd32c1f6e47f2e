"""A boot's fields, as its adapter is given them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from launchlink.model.values import Value, real


class Unmasked(Mapping[str, Value]):
    """Gives each field's real value when it is read: an adapter wants a few of 600."""

    def __init__(self, fields: Mapping[str, Value]) -> None:
        self._fields = fields
        self.read: set[str] = set()
        """The keys that were asked for."""

    def __getitem__(self, key: str) -> Value:
        self.read.add(key)
        return real(self._fields[key])

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)
