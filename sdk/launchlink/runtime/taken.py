"""The declarations that one boot has taken, and what its engine makes of them. No I/O."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any

from launchlink.model.checker import Checker, Expansion
from launchlink.model.declarable import Declarable
from launchlink.model.declarations import Declaration
from launchlink.model.errors import Unsupported
from launchlink.model.features import FEATURES, Feature
from launchlink.model.resolution import Entry, Receipt, RejectionCode, Resolution, pending
from launchlink.model.secrets import Redactor
from launchlink.model.values import Value, real, same, shown
from launchlink.runtime.adapter import Decision, Input
from launchlink.runtime.unmasked import Unmasked

Expand = Callable[[Feature, Mapping[str, Any], bool], Mapping[str, Any]]


class Taken:
    def __init__(
        self,
        kind: str,
        given: Input,
        start: Resolution,
        redactor: Redactor,
        allowed: Collection[str],
        own: Declaration | None,
    ) -> None:
        """`start` is the operator's input with the local entries."""
        self.sealed: tuple[Declaration, ...] = ()
        self._kind = kind
        self._features = given.features
        self._schema = {
            key: replace(spec, remote=True) if key in allowed else spec
            for key, spec in given.schema.items()
        }
        self._start = start
        self._redactor = redactor
        self._allowed = allowed
        self._own = own
        self._observed: list[Entry] | None = None  # None until the declarations are checked.

    @property
    def declarations(self) -> tuple[Declaration, ...]:
        """Those from the service and from whoever started this engine, weakest first."""
        taken = (*self.sealed, self._own) if self._own else self.sealed
        return tuple(sorted(taken, key=lambda declaration: len(declaration.name)))

    def take(self, sealed: Iterable[Declaration]) -> None:
        self.sealed, self._observed = tuple(sealed), None

    def declarable(self, expand: Expand) -> Declarable:
        """What it would accept from a launcher, so that the service can foretell its next boot."""
        fields = {key: spec for key, spec in self._schema.items() if spec.remote or spec.secret}
        tried = {}
        for kind, feature in FEATURES.items():
            if self._features is None or feature not in self._features:
                with contextlib.suppress(Exception):  # Then only a boot with it can tell.
                    tried[kind], _ = self._expanded(expand, feature(), self._start.fields, False)
        return Declarable(fields, tried)

    def apply(self, expand: Expand) -> tuple[Resolution, list[Decision]]:
        """The input with the declarations' entries, and what the engine must write, in order."""
        entries, objects = self._checked(expand, apply=True)
        self._observed = []
        decisions: list[Decision] = []
        for entry in entries:
            values = {
                key: objects[entry.feature, key] if entry.feature else copy.deepcopy(real(value))
                for key, value in entry.written.items()
            }
            if values:
                decisions.append((entry.source, values))
        return self._start.extended(entries), decisions

    def observe(self, expand: Expand) -> None:
        """In place of `apply`: the declarations get receipts, and write nothing."""
        entries, _ = self._checked(expand, apply=False)
        self._observed = [replace(entry, yielded=frozenset(entry.fields)) for entry in entries]

    def receipts(self, resolution: Resolution) -> tuple[Receipt, ...]:
        if self._observed is None:
            return tuple(
                replace(r, declared=shown(self._redactor.fields({r.field: r.declared})[r.field]))
                for r in pending(self.declarations)
            )
        return (resolution.extended(self._observed) if self._observed else resolution).receipts

    def _checked(
        self, expand: Expand, apply: bool
    ) -> tuple[list[Entry], dict[tuple[str, str], Any]]:
        """The entries, and the engine's own object for each field that a feature writes.

        An entry holds only the view of a value, which for a class is its name.
        """
        made: dict[Feature, tuple[Expansion, Mapping[str, Any]]] = {}

        def expand_once(feature: Feature, fields: Mapping[str, Value]) -> Expansion:
            if feature not in made:
                made[feature] = self._expanded(expand, feature, fields, apply)
            return made[feature][0]

        checker = Checker(self._schema, expand_once, self._own, self._redactor.fields)
        entries = checker.entries(self._start, self.declarations)
        written = {(e.feature, key): value for e in entries for key, value in e.written.items()}
        objects = {
            (feature.kind, key): own
            for feature, (expansion, values) in made.items()
            for key, own in values.items()
            if same(expansion.fields[key], written.get((feature.kind, key)))
        }
        return entries, objects

    def _expanded(
        self, expand: Expand, feature: Feature, fields: Mapping[str, Value], apply: bool
    ) -> tuple[Expansion, Mapping[str, Any]]:
        """What the feature stands for, as values and as the engine's own objects."""
        if self._features is not None and type(feature) not in self._features:
            why = f"not supported here: {self._kind} has no such feature"
            return Expansion({}, why, RejectionCode.UNKNOWN_FEATURE), {}
        values = Unmasked(fields)
        try:
            objects = expand(feature, values, apply)
        except Unsupported as error:
            why = f"not supported here: {self._redactor.message(str(error))}"
            return Expansion({}, why, RejectionCode.UNSUPPORTED, frozenset(values.read)), {}
        expanded = self._redactor.fields(objects)
        guarded = {
            key: exposed
            for key, value in expanded.items()
            if (exposed := feature.exposes or self._schema[key].exposes)
            and key not in self._allowed
            and not same(real(value), real(fields[key]))
        }
        if guarded and not (self._own and feature in self._own.features):
            why = (
                f"not allowed remotely, since it exposes {next(iter(guarded.values()))}: "
                f"the engine's operator must name {', '.join(guarded)} in LAUNCHLINK_ALLOW"
            )
            return Expansion({}, why, RejectionCode.NOT_ALLOWED, frozenset(guarded)), {}
        return Expansion(expanded), objects
