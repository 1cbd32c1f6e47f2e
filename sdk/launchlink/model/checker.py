"""Checks declarations against an engine's fields, and turns them into ranked entries.

An engine does this when it boots. The service runs the same code on what the engine has reported,
to tell what its next boot would do.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import field, replace

from launchlink.model.declarations import Declaration
from launchlink.model.errors import InvalidInput
from launchlink.model.features import Feature
from launchlink.model.frozen import dataclass
from launchlink.model.hints import nearest
from launchlink.model.precedence import laid_over
from launchlink.model.resolution import Entry, Origin, RejectionCode, Resolution, as_declared
from launchlink.model.schema import FieldSpec
from launchlink.model.values import Value, same

_MAX_HINTS = 5  # Each takes a look at every field.


@dataclass(frozen=True)
class Expansion:
    """The fields that a feature stands for in one engine, or why that engine rejects it."""

    fields: Mapping[str, Value] = field(default_factory=dict)
    reason: str = ""
    code: str = ""
    depends_on: frozenset[str] = frozenset()
    """The fields for which another value might lift the rejection."""


@dataclass(frozen=True)
class Checker:
    schema: Mapping[str, FieldSpec]
    """A field that the operator has opened to launchers is `remote` here."""
    expand: Callable[[Feature, Mapping[str, Value]], Expansion]
    """It is given the fields as the plain declarations leave them."""
    own: Declaration | None = None
    """What the operator declared in person. Anybody may declare the same."""
    hide: Callable[[Mapping[str, Value]], Mapping[str, Value]] = dict
    """Masks what is hidden in declared fields, as in any others."""

    def entries(
        self,
        start: Resolution,
        declarations: Sequence[Declaration],
        hinted: Sequence[Declaration] | None = None,
    ) -> list[Entry]:
        """What the declarations lay over the operator's input and the local entries, in order.

        Misspelt fields get a hint, in all of them or only in those that are `hinted`.
        """
        hints = self._hints(declarations if hinted is None else hinted)
        plain = [
            self._typed(e, hints) for d in declarations for e in as_declared(d) if not e.feature
        ]
        fields = start.extended(laid_over(start, plain)).fields
        features = [self._expanded(d, f, fields) for d in declarations for f in d.features]
        return [self._unless_pinned(entry, start) for entry in laid_over(start, plain + features)]

    def _hints(self, declarations: Sequence[Declaration]) -> dict[str, str]:
        unknown = {key for each in declarations for key in each.fields if key not in self.schema}
        return {key: nearest(key, self.schema) for key in sorted(unknown)[:_MAX_HINTS]}

    def _typed(self, entry: Entry, hints: Mapping[str, str]) -> Entry:
        """With each value as its field's type, or rejected."""
        fields = dict(entry.fields)
        rejections: dict[str, tuple[str, str]] = {}
        for key, value in entry.fields.items():
            if key not in self.schema:
                rejections[key] = RejectionCode.UNKNOWN_FIELD, "unknown field" + hints.get(key, "")
            elif rejection := self._undeclarable(key, value):
                rejections[key] = rejection
            else:
                try:
                    fields[key] = self.schema[key].accept(value)
                except InvalidInput as error:
                    rejections[key] = RejectionCode.BAD_VALUE, str(error)
        return replace(entry, fields=self.hide(fields)).rejecting(rejections)

    def _undeclarable(self, key: str, value: Value) -> tuple[str, str] | None:
        if self.schema[key].secret:
            why = "it is a secret, and secrets cannot be declared. Pass it to the engine"
            return RejectionCode.SECRET, why
        own = self.own.fields if self.own else {}
        if not (self.schema[key].remote or (key in own and same(own[key], value))):
            why = f"not allowed remotely: the engine's operator must name {key} in LAUNCHLINK_ALLOW"
            return RejectionCode.NOT_ALLOWED, why
        return None

    def _expanded(
        self, declaration: Declaration, feature: Feature, fields: Mapping[str, Value]
    ) -> Entry:
        kind, expansion = feature.kind, self.expand(feature, fields)
        entry = Entry(declaration.source, expansion.fields, Origin.REQUIRE, declaration.name, kind)
        if not expansion.reason:
            return entry
        rejection = expansion.code, expansion.reason
        return replace(entry, fields={kind: True}).rejecting({kind: rejection})

    def _unless_pinned(self, entry: Entry, start: Resolution) -> Entry:
        if entry.feature:
            return entry
        pinned = {
            key: (RejectionCode.UNSUPPORTED, f"not supported here: {self.schema[key].pinned}")
            for key, value in entry.written.items()
            if self.schema[key].pinned and not same(value, start.fields[key])
        }
        return entry.rejecting(pinned)
