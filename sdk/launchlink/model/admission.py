"""How an engine turns the declarations that it sealed into entries."""

from __future__ import annotations

import difflib
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from launchlink.model.declarations import Declaration
from launchlink.model.errors import InvalidInput, Unsupported
from launchlink.model.features import Feature
from launchlink.model.resolution import Entry, Origin, Resolution, as_declared
from launchlink.model.schema import FieldSpec
from launchlink.model.values import Value, real, same, show

NOT_ALLOWED = "not allowed remotely"


# Given a feature and the fields as declared so far, the fields that it stands for.
Expand = Callable[[Feature, Mapping[str, Value]], Mapping[str, Value]]


@dataclass(frozen=True)
class Admission:
    schema: Mapping[str, FieldSpec]
    allowed: Collection[str]
    """Fields that the operator opened to launchers."""
    expand: Expand
    hide: Callable[[Mapping[str, Value]], Mapping[str, Value]] = dict
    """Masks what is hidden in declared fields, as in any others."""
    vouched: Mapping[str, Value] = field(default_factory=dict)
    vouched_features: Collection[Feature] = ()
    """These two are what the operator declared in person. Anybody may declare the same."""

    def admit(self, start: Resolution, declarations: Sequence[Declaration]) -> Resolution:
        """Adds entries for the declarations, given weakest first, after any local ones."""
        entries = [entry for declaration in declarations for entry in as_declared(declaration)]
        plain = [self.checked(entry) for entry in entries if not entry.feature]
        # Features see the plain fields, so that they can reject a combination.
        fields = {key: real(value) for key, value in _ranked(start, plain).fields.items()}
        features = [
            self.expanded(declaration, feature, fields)
            for declaration in declarations
            for feature in declaration.features
        ]
        ranked = _ranked(start, plain + features)
        return replace(ranked, entries=tuple(self._unless_pinned(e, start) for e in ranked.entries))

    def _unless_pinned(self, entry: Entry, start: Resolution) -> Entry:
        if entry.feature or entry.origin is Origin.LOCAL:
            return entry
        too_late = {
            key: f"not supported here: {self.schema[key].pinned}"
            for key, value in entry.fields.items()
            if entry.writes(key) and self.schema[key].pinned and not same(value, start.fields[key])
        }
        return replace(entry, rejected={**entry.rejected, **too_late})

    def checked(self, entry: Entry) -> Entry:
        """With each value as its field's type, or rejected."""
        fields, rejected = dict(entry.fields), {}
        for key, value in entry.fields.items():
            try:
                fields[key] = self._spec(key, value).accept(value)
            except InvalidInput as error:
                rejected[key] = str(error)
        return replace(entry, fields=self.hide(fields), rejected=rejected)

    def _spec(self, key: str, value: Value) -> FieldSpec:
        if key not in self.schema:
            raise InvalidInput(unknown_field(key, self.schema))
        if self.schema[key].secret:
            raise InvalidInput(
                "it is a secret, and secrets cannot be declared. Pass it to the engine"
            )
        vouched = key in self.vouched and same(self.vouched[key], value)
        if not (self.schema[key].remote or key in self.allowed or vouched):
            raise InvalidInput(
                f"{NOT_ALLOWED}: the engine's operator must name {key} in LAUNCHLINK_ALLOW"
            )
        return self.schema[key]

    def expanded(
        self, declaration: Declaration, feature: Feature, fields: Mapping[str, Value]
    ) -> Entry:
        """The fields that the feature stands for, or its rejection."""
        kind = feature.kind
        entry = Entry(declaration.source, {kind: True}, Origin.REQUIRE, declaration.name, kind)
        try:
            expanded = self.expand(feature, fields)
        except Unsupported as error:
            return replace(entry, rejected={kind: f"not supported here: {error}"})
        guarded = [
            key
            for key, value in expanded.items()
            if key not in self.allowed and not same(real(value), fields[key])
        ]
        if feature.exposes and guarded and feature not in self.vouched_features:
            reason = (
                f"{NOT_ALLOWED}, since it exposes {feature.exposes}: "
                f"the engine's operator must name {', '.join(guarded)} in LAUNCHLINK_ALLOW"
            )
            return replace(entry, rejected={kind: reason})
        return replace(entry, fields=expanded)


def unknown_field(key: str, known: Collection[str]) -> str:
    return f"unknown field{nearest(key, known)}"


def nearest(word: str, known: Collection[str]) -> str:
    """A hint to append to a complaint."""
    if close := difflib.get_close_matches(word, known, n=1, cutoff=0.6):
        return f"; did you mean {close[0]}?"
    return f"; expected one of {', '.join(known)}" if 0 < len(known) <= 5 else ""


def _ranked(start: Resolution, entries: Sequence[Entry]) -> Resolution:
    """Orders entries so that the strongest writes last, and withholds what may not write."""
    local = {key for entry in start.entries for key in entry.fields}
    ranked = start
    for entry in sorted(entries, key=lambda e: (e.origin is Origin.REQUIRE, len(e.name))):
        narrower = [
            e for e in entries if e.source == entry.source and len(e.name) > len(entry.name)
        ]
        held = {key for other in narrower for key in other.fields}
        if entry.origin is Origin.PREFER:
            held |= start.explicit | local
        entry = replace(entry, yielded=frozenset(held & entry.fields.keys()))
        if entry.origin is Origin.REQUIRE:
            entry = replace(entry, rejected={**entry.rejected, **_contradictions(entry, ranked)})
        ranked = ranked.extended([entry])
    return ranked


def _contradictions(entry: Entry, earlier: Resolution) -> dict[str, str]:
    """Disagreements that the service cannot see: with a feature's fields, or with local ones."""
    last = {
        key: other
        for other in earlier.entries
        if other.origin is not Origin.PREFER
        for key in entry.fields
        if entry.writes(key) and other.writes(key)
    }
    return {
        key: f"contradicts {other.source}, which needs {show(other.fields[key])}"
        for key, other in last.items()
        if not same(other.fields[key], entry.fields[key])
    }
