"""Which of the declarations that cover one engine wins, and when two conflict.

`rank` is the only statement of precedence. A boot, `pending` and the search for conflicts all
call it.
"""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

from launchlink.model.declarations import Declaration
from launchlink.model.errors import LaunchlinkError, listed
from launchlink.model.frozen import dataclass
from launchlink.model.names import covers, lineage
from launchlink.model.resolution import Entry, Origin, RejectionCode, Resolution, as_declared
from launchlink.model.values import Untyped, Value, abridged, same, show

_MAX_LISTED = 100
_MAX_TEXT = 2000

_ByName = dict[str, list[Entry]]


def rank(entries: Sequence[Entry], spoken_for: Collection[str] = ()) -> list[Entry]:
    """Orders entries so that the strongest writes last, and marks the fields that each yields.

    Within one source the narrower name wins, even if it only prefers. Between sources a requirement
    beats a preference, then the narrower name wins, and then the entry that is given later. A
    preference also yields the fields that are `spoken_for`.
    """
    broadest_first = sorted(entries, key=lambda entry: len(entry.name))
    narrowest = {(e.source, key): e.name for e in broadest_first for key in e.fields}
    ranked = []
    for entry in sorted(broadest_first, key=lambda entry: entry.origin is Origin.REQUIRE):
        yielded = frozenset(
            key
            for key in entry.fields
            if narrowest[entry.source, key] != entry.name
            or (entry.origin is Origin.PREFER and key in spoken_for)
        )
        ranked.append(replace(entry, yielded=yielded) if yielded else entry)
    return ranked


def laid_over(start: Resolution, entries: Sequence[Entry]) -> list[Entry]:
    """Ranked for one engine, whose operator's flags and local entries are in `start`.

    A requirement is rejected if it contradicts a local entry or an earlier requirement.
    """
    needs = {key: entry for entry in start.entries for key in entry.written}
    laid = []

    @functools.cache  # Many may contradict one long value.
    def contradiction(key: str, _needed_by: int) -> tuple[str, str]:
        other = needs[key]
        why = f"contradicts {other.source}, which needs {show(other.fields[key])}"
        return RejectionCode.CONTRADICTION, why

    for entry in rank(entries, start.explicit | needs.keys()):
        if entry.origin is Origin.REQUIRE:
            contradictions = {
                key: contradiction(key, id(other))
                for key, value in entry.written.items()
                if (other := needs.get(key)) and not same(other.fields[key], value)
            }
            entry = entry.rejecting(contradictions)
            needs |= dict.fromkeys(entry.written, entry)
        laid.append(entry)
    return laid


def wishes(declaration: Declaration) -> list[Entry]:
    """Its entries with no engine at hand: a feature stands for its options, as `kind.option`."""
    entries = [entry for entry in as_declared(declaration) if not entry.feature]
    for feature in declaration.features:
        given = vars(feature).items()  # Empty text leaves an option to the engine.
        options = {f"{feature.kind}.{key}": value for key, value in given if value != ""}
        entries.append(
            Entry(declaration.source, options, Origin.REQUIRE, declaration.name, feature.kind)
        )
    return entries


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
        super().__init__(
            f"requirements disagree: {listed(clashes[:_MAX_LISTED], self.total, '; ')}"
        )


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

    Below it, a new disagreement can only be with what is declared at that very name. So the other
    sources above are left out there, which keeps the work linear.
    """
    before: _ByName = {}
    for declaration in existing:
        before.setdefault(declaration.name, []).extend(wishes(declaration))
    ours, beside = wishes(new), before.get(new.name, [])
    after = {**before, new.name: [*(e for e in beside if e.source != new.source), *ours]}
    touched = {key for e in (*beside, *ours) if e.source == new.source for key in e.fields}
    touched = _contested(touched, (e for entries in after.values() for e in entries))
    found: dict[tuple[str, str, str, str], Clash] = {}
    own_before, own_after = (_of_source(new.source, at) for at in (before, after))

    def ranked_at(name: str, at: _ByName, own: _ByName) -> Iterator[Entry]:
        above = at if name == new.name else own
        for each in lineage(name)[:-1]:
            yield from above.get(each, ())
        yield from at.get(name, ())

    for name in sorted(name for name in after if covers(new.name, name)):
        named = touched if name == new.name else {key for e in after[name] for key in e.fields}
        if not (keys := named & touched):
            continue
        then = _clashes_of(new.source, keys, ranked_at(name, before, own_before))
        now = _clashes_of(new.source, keys, ranked_at(name, after, own_after))
        # A withdrawal can uncover a disagreement. That one is not this declaration's doing.
        found |= {place: clash for place, clash in now.items() if then.get(place) != clash}
    return _abridged(found.values())


def _abridged(found: Iterable[Clash]) -> list[Clash]:
    """One long value may be in thousands of them, and each is printed and sent."""
    short: dict[int, Value] = {}

    def of(claim: Claim) -> Claim:
        if id(value := claim.value) not in short:
            short[id(value)] = abridged(value, _MAX_TEXT)
        return Claim(claim.source, claim.name, short[id(value)])

    return [Clash(clash.field, of(clash.ours), of(clash.theirs)) for clash in found]


def _of_source(source: str, at: _ByName) -> _ByName:
    return {name: [e for e in entries if e.source == source] for name, entries in at.items()}


def _contested(keys: set[str], entries: Iterable[Entry]) -> set[str]:
    """Those of these fields that are required with several values. No other needs a ranking."""
    spellings = {
        (key, repr(entry.fields[key]))
        for entry in entries
        if entry.origin is Origin.REQUIRE
        for key in entry.fields.keys() & keys
    }
    return {key for key, count in Counter(key for key, _ in spellings).items() if count > 1}


def _clashes_of(
    source: str, keys: set[str], entries: Iterable[Entry]
) -> dict[tuple[str, str, str, str], Clash]:
    """Where this source's requirements of these fields disagree with others, at one name."""
    relevant = [
        Entry(e.source, {key: e.fields[key] for key in shared}, e.origin, e.name)
        for e in entries
        if (shared := e.fields.keys() & keys)
    ]
    claims: dict[str, dict[str, Claim]] = {}
    for entry in rank(relevant):
        if entry.origin is Origin.REQUIRE:
            for key, value in entry.written.items():
                claims.setdefault(key, {})[entry.source] = Claim(entry.source, entry.name, value)
    return {
        (key, ours.name, theirs.source, theirs.name): Clash(key, ours, theirs)
        for key, by_source in sorted(claims.items())
        if (ours := by_source.pop(source, None))
        for theirs in by_source.values()
        if not _agree(ours.value, theirs.value)
    }


def _agree(a: Value, b: Value) -> bool:
    """`0.5` and `0.50` do. If the field turns out to take text, the engine rejects one."""
    return same(a, b) or (isinstance(a, Untyped) and same(a.parsed, b))
