"""The fields in which two views differ."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from launchlink.compare.rules import is_per_process, shared_part
from launchlink.model.errors import InvalidInput
from launchlink.model.values import Value, same, to_json
from launchlink.model.view import Explanation, View

_KV_NUMBERS = ("page_size", "event_block_size", "total_blocks", "dtype", "bigram")


@dataclass(frozen=True)
class Side:
    """A field's value in one view, and who set it."""

    value: Value
    source: str
    """A source, a rule, "operator" or "default"."""


@dataclass(frozen=True)
class Difference:
    """A field in which two views differ."""

    field: str
    a: Side | None
    """None if that engine has no such field."""
    b: Side | None

    @property
    def change(self) -> str:
        return "changed" if self.a and self.b else "added" if self.b else "removed"

    def to_json(self) -> dict[str, Any]:
        """As `launchlink diff --json` prints it."""
        sides = {
            label: side and {"value": to_json(side.value), "source": side.source}
            for label, side in (("a", self.a), ("b", self.b))
        }
        return {"field": self.field, "change": self.change, **sides}


def diff(a: View, b: View, *, noise: bool = False) -> list[Difference]:
    """The KV description, then variables as `$NAME`, then fields.

    `noise` adds what differs between any two processes, such as ports. Raises InvalidInput for a
    view that has no fields.
    """
    for view in (a, b):
        if not view.fields:
            why = view.reason or "it has not resolved, or this view is a summary"
            raise InvalidInput(f"{view.name} has no fields to compare: {why}")
    found = []
    for key in _KV_NUMBERS if a.kv and b.kv else ():
        ours, theirs = getattr(a.kv, key), getattr(b.kv, key)
        if ours != theirs and None not in (ours, theirs):  # A plan cannot know them all.
            found.append(Difference(f"kv.{key}", Side(ours, "engine"), Side(theirs, "engine")))
    if a.kv and b.kv and a.kv.hashing and b.kv.hashing:
        for key in ("algorithm", "seed", "lookahead", "as_bytes"):
            ours, theirs = getattr(a.kv.hashing, key), getattr(b.kv.hashing, key)
            if ours != theirs:
                found.append(
                    Difference(f"kv.hashing.{key}", Side(ours, "engine"), Side(theirs, "engine"))
                )
    known = "outside" not in (a.mode, b.mode)
    for name in sorted({*a.environment, *b.environment}) if known else ():
        sides = [
            Side(v.environment[name], "environment") if name in v.environment else None
            for v in (a, b)
        ]
        if sides[0] != sides[1] and (noise or not is_per_process(f"${name}", (a, b))):
            found.append(Difference(f"${name}", *sides))
    read = View.__getitem__ if noise else shared_part
    # /server_info has other keys than the plugin reports.
    mixed = (a.mode == "outside") != (b.mode == "outside")
    for key in sorted(a.fields.keys() & b.fields.keys() if mixed else {*a.fields, *b.fields}):
        holders = [view for view in (a, b) if key in view.fields]
        alike = len(holders) == 2 and same(read(a, key), read(b, key))
        if not alike and (noise or not is_per_process(key, holders)):
            for d in _within(key, *(v.explain(key) if key in v.fields else None for v in (a, b))):
                holders = [view for view, side in ((a, d.a), (b, d.b)) if side]
                if noise or not is_per_process(d.field, holders):
                    found.append(d)
    return found


def _within(path: str, a: Explanation | None, b: Explanation | None) -> Iterator[Difference]:
    """Of two maps, each key that differs, with the rule behind that key."""
    if a and b and isinstance(a.value, dict) and isinstance(b.value, dict):
        for key in {**a.value, **b.value}:
            yield from _within(f"{path}.{key!s}", a.of_key(key), b.of_key(key))
    elif not (a and b and same(a.value, b.value)):
        yield Difference(path, *(Side(s.value, s.source) if s else None for s in (a, b)))
