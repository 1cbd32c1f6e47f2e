"""How the declarations that cover one engine stand to each other."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from launchlink.model.declarations import Declaration
from launchlink.model.names import covers
from launchlink.model.values import Untyped, Value, same, show


@dataclass(frozen=True)
class Claim:
    source: str
    name: str
    value: Value


@dataclass(frozen=True)
class Clash:
    field: str
    ours: Claim
    theirs: Claim

    def __str__(self) -> str:
        sides = (f"{show(c.value)} for {c.source} at {c.name}" for c in (self.ours, self.theirs))
        return f"{self.field} is {' but '.join(sides)}"


def seal(name: str, declarations: Iterable[Declaration]) -> tuple[Declaration, ...]:
    """What an engine of this name takes, weakest first, from declarations given oldest first."""
    covering = (d for d in declarations if covers(d.name, name) and not d.empty)
    return tuple(sorted(covering, key=lambda declaration: len(declaration.name)))


def same_seal(a: Sequence[Declaration], b: Sequence[Declaration]) -> bool:
    """Whether an engine would boot alike with either, under whatever names they were declared."""

    def essence(sealed: Sequence[Declaration]) -> object:
        nameless = [replace(declaration, name="") for declaration in sealed]
        # Between sources, order only decides among preferences.
        return sorted(nameless, key=lambda d: d.source), [d for d in nameless if d.prefer]

    return essence(a) == essence(b)


def has_taken(sealed: Iterable[Declaration], declaration: Declaration) -> bool:
    """Whether this is what an engine took from that source at that name."""
    taken = [d for d in sealed if (d.name, d.source) == (declaration.name, declaration.source)]
    return taken == ([] if declaration.empty else [declaration])


def clashes(new: Declaration, existing: Sequence[Declaration]) -> list[Clash]:
    """The disagreements that declaring `new` would add, at its name or anywhere below."""
    others = [d for d in existing if (d.name, d.source) != (new.name, new.source)]
    found: dict[tuple[str, str, str, str], Clash] = {}
    for name in sorted({new.name} | {d.name for d in others if covers(new.name, d.name)}):
        # A withdrawal can uncover a disagreement. That one is not this declaration's doing.
        before = list(_clashes_at(name, new.source, existing))
        for clash in _clashes_at(name, new.source, [*others, new]):
            if clash not in before:
                found[clash.field, clash.ours.name, clash.theirs.source, clash.theirs.name] = clash
    return list(found.values())


def _clashes_at(name: str, source: str, declarations: Sequence[Declaration]) -> Iterator[Clash]:
    claims: dict[str, dict[str, Claim]] = {}
    for declaration in seal(name, declarations):  # The narrower name overwrites.
        held = claims.setdefault(declaration.source, {})
        for field in declaration.prefer:
            held.pop(field, None)
        for field, value in _requirements(declaration):
            held[field] = Claim(declaration.source, declaration.name, value)
    for field, ours in sorted(claims.pop(source, {}).items()):
        for held in claims.values():
            if field in held and not _agree(ours.value, held[field].value):
                yield Clash(field, ours, held[field])


def _agree(a: Value, b: Value) -> bool:
    """`0.5` and `0.50` do. If the field turns out to take text, the engine rejects one."""
    return same(a, b) or (isinstance(a, Untyped) and same(a.parsed, b))


def _requirements(declaration: Declaration) -> Iterator[tuple[str, Value]]:
    yield from declaration.require.items()
    for feature in declaration.features:
        yield from ((f"{feature.kind}.{key}", text) for key, text in vars(feature).items() if text)
