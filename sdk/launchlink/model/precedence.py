"""Which of the declarations that cover one engine wins, and when two conflict."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from launchlink.model.declarations import Declaration
from launchlink.model.errors import LaunchlinkError, listed
from launchlink.model.names import covers, lineage
from launchlink.model.values import Untyped, Value, same, show


@dataclass(frozen=True)
class Claim:
    """The value that a source requires at a name."""

    source: str
    name: str
    value: Value


@dataclass(frozen=True)
class Clash:
    """Two requirements of one field that disagree."""

    field: str
    ours: Claim
    theirs: Claim

    def __str__(self) -> str:
        sides = (f"{show(c.value)} for {c.source} at {c.name}" for c in (self.ours, self.theirs))
        return f"{self.field} is {' but '.join(sides)}"


class Conflict(LaunchlinkError):
    """Requirements of two sources disagree. `total` counts clashes that did not fit, too."""

    def __init__(self, name: str, clashes: Sequence[Clash], total: int = 0) -> None:
        self.name = name
        self.clashes = tuple(clashes)
        self.total = total or len(clashes)
        super().__init__(f"requirements disagree: {listed(clashes, self.total, '; ')}")


def seal(name: str, declarations: Iterable[Declaration]) -> tuple[Declaration, ...]:
    """What an engine of this name takes, weakest first, from declarations given oldest first."""
    covering = (d for d in declarations if covers(d.name, name) and not d.empty)
    return tuple(sorted(covering, key=lambda declaration: len(declaration.name)))


def has_taken(sealed: Iterable[Declaration], declaration: Declaration) -> bool:
    """Whether this is what an engine took from that source at that name."""
    taken = [d for d in sealed if (d.name, d.source) == (declaration.name, declaration.source)]
    return taken == ([] if declaration.empty else [declaration])


def clashes(new: Declaration, existing: Sequence[Declaration]) -> list[Clash]:
    """The disagreements that declaring `new` would add, at its name or anywhere below.

    Below it, a name differs from its parent only in the fields that are declared at that name. So
    only those are looked at there, which keeps the work linear.
    """
    before: dict[str, list[_Claims]] = {}
    for declaration in existing:
        before.setdefault(declaration.name, []).append(_claims(declaration))
    ours, beside = _claims(new), before.get(new.name, [])
    after = {**before, new.name: [*(c for c in beside if c.source != new.source), ours]}
    touched = {key for c in (*beside, ours) if c.source == new.source for key in c.fields}
    found: dict[tuple[str, str, str, str], Clash] = {}
    for name in sorted(name for name in after if covers(new.name, name)):
        named = touched if name == new.name else {key for c in after[name] for key in c.fields}
        if not (keys := named & touched):
            continue
        then, now = ([c for n in lineage(name) for c in at.get(n, ())] for at in (before, after))
        for key in sorted(keys):
            # A withdrawal can uncover a disagreement. That one is not this declaration's doing.
            known = _clashes_in(key, new.source, then)
            for clash in _clashes_in(key, new.source, now):
                if clash not in known:
                    found[key, clash.ours.name, clash.theirs.source, clash.theirs.name] = clash
    return list(found.values())


class _Claims(NamedTuple):
    source: str
    fields: dict[str, Claim | None]
    """None for a preference, which takes the place of its source's broader requirement."""


def _claims(declaration: Declaration) -> _Claims:
    source, name = declaration.source, declaration.name
    required = {key: Claim(source, name, value) for key, value in _requirements(declaration)}
    return _Claims(source, {**dict.fromkeys(declaration.prefer), **required})


def _clashes_in(key: str, source: str, broadest_first: Iterable[_Claims]) -> list[Clash]:
    held = {c.source: c.fields[key] for c in broadest_first if key in c.fields}
    if not (ours := held.pop(source, None)):
        return []
    return [Clash(key, ours, c) for c in held.values() if c and not _agree(ours.value, c.value)]


def _agree(a: Value, b: Value) -> bool:
    """`0.5` and `0.50` do. If the field turns out to take text, the engine rejects one."""
    return same(a, b) or (isinstance(a, Untyped) and same(a.parsed, b))


def _requirements(declaration: Declaration) -> Iterator[tuple[str, Value]]:
    yield from declaration.require.items()
    for feature in declaration.features:
        options = vars(feature).items()  # Empty text leaves an option to the engine.
        yield from ((f"{feature.kind}.{key}", value) for key, value in options if value != "")
