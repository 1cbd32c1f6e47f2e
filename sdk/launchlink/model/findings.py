"""One thing that is wrong."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from launchlink.model.frozen import dataclass
from launchlink.model.values import Value, same, show, to_json
from launchlink.model.view import View

T = TypeVar("T")
_NAMED = 3


@dataclass(frozen=True)
class Finding:
    """Something that `check` found wrong, or with `warning` only doubtful."""

    rule: str
    message: str
    engines: tuple[str, ...]
    field: str = ""
    values: Mapping[str, Value] = dataclasses.field(default_factory=dict)
    """By engine."""
    warning: bool = False
    """It may be meant, so it fails no check."""

    def __str__(self) -> str:
        line = f"{self.rule}: {self.message}"
        return f"warning: {line}" if self.warning else line

    def to_json(self) -> dict[str, Any]:
        """As `launchlink check --json` prints it."""
        return {**vars(self), "values": {k: to_json(value) for k, value in self.values.items()}}


def disagreement(
    rule: str, key: str, views: Sequence[View], read: Callable[[View], Value], why: str
) -> Iterator[Finding]:
    """One finding if the views differ in this, however many they are."""
    camps: list[tuple[Value, list[str]]] = []
    # Each of thousands may have a text of its own, which then meets only its equal.
    by_text: dict[str | None, list[tuple[Value, list[str]]]] = {}
    for view in views:
        value = read(view)
        near = by_text.setdefault(value if isinstance(value, str) else None, [])
        if names := next((names for held, names in near if same(held, value)), None):
            names.append(view.name)
        else:
            near.append((value, [view.name]))
            camps.append(near[-1])
    if len(camps) > 1:
        sides = " but ".join(f"{show(value, 80)} on {_some(names)}" for value, names in camps)
        values = {name: value for value, names in camps for name in names}
        yield Finding(rule, f"{key} is {sides}. {why}", tuple(values), key, values)


def _some(names: Sequence[str]) -> str:
    more = len(names) - _NAMED
    return ", ".join(names[:_NAMED]) + (f" and {more} more" if more > 0 else "")


def grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups: dict[Hashable, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())
