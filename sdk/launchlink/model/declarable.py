"""What can be declared on an engine, and what its next boot would make of some declarations."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from launchlink.model.checker import Checker, Expansion
from launchlink.model.declarations import Declaration
from launchlink.model.features import Feature
from launchlink.model.frozen import dataclass
from launchlink.model.resolution import Entry, Origin, RejectionCode, Resolution
from launchlink.model.schema import FieldSpec

if TYPE_CHECKING:  # An engine need not load it.
    from launchlink.model.view import View

_ANYTHING = FieldSpec("", Any, remote=True)
_GUARDED = FieldSpec("", Any)


@dataclass(frozen=True)
class Declarable:
    """An engine reports this with its fields, so that the service need not ask it."""

    fields: Mapping[str, FieldSpec]
    """Those that a launcher may declare, and the secrets."""
    features: Mapping[str, Expansion]
    """By kind, each that it could try: with no options, and beside the operator's input alone."""


def next_boot(
    view: View,
    declarable: Declarable | None,
    sealed: Sequence[Declaration],
    hinted: Sequence[Declaration] = (),
) -> list[Entry]:
    """The entries that would come before the engine's rules, if it started again and took these.

    A feature that it has neither taken nor tried has no fields here. An engine that has ended is
    not asked what is allowed or installed, since the next one may be started differently.
    """
    own = view.launch_declaration
    declarations = [*sealed, own] if own else sealed
    named = {key for declaration in declarations for key in declaration.fields}
    rules = declarable.fields if declarable else {}
    unlisted, tried = _ANYTHING, {}
    if declarable and view.phase.live:
        unlisted, tried = _GUARDED, dict(declarable.features)
    known = view.raw or named  # Until it has reported its fields, any name may be one.
    # Only the hint for a misspelt field looks at more than the named ones.
    misspelt = any(key not in known for each in hinted for key in each.fields)
    keys = known if misspelt else [key for key in named if key in known]
    schema = {key: rules.get(key, unlisted) for key in keys}
    taken = _expansions_in(view)

    def expand(feature: Feature, _: object) -> Expansion:
        if feature in taken:
            return taken[feature]
        trial = tried.get(feature.kind, Expansion())
        whatever_options = trial.code in (RejectionCode.UNKNOWN_FEATURE, RejectionCode.NOT_ALLOWED)
        if (feature == type(feature)() or whatever_options) and not trial.depends_on & named:
            return trial
        return Expansion()

    local = tuple(entry for entry in view.history if entry.origin is Origin.LOCAL)
    # Only the named fields, since a view has 600, and decodes each when it is read.
    start = Resolution({key: view.raw.get(key) for key in named}, view.explicit, local)
    return [*local, *Checker(schema, expand, own).entries(start, declarations, hinted)]


def rejections(declared: Declaration, entries: Sequence[Entry]) -> dict[str, tuple[str, str]]:
    """The code and the reason for each of its fields and features that these entries reject."""
    return {
        entry.feature or key: (entry.codes[key], reason)
        for entry in entries
        if (entry.name, entry.source) == (declared.name, declared.source)
        and entry.origin is not Origin.LOCAL  # The engine may have given it any name and source.
        for key, reason in entry.rejected.items()
    }


def _expansions_in(view: View) -> dict[Feature, Expansion]:
    """What each feature that the engine took became."""
    became = {
        (entry.name, entry.source, entry.feature): Expansion(entry.fields)
        for entry in view.history
        if entry.feature and not entry.rejected
    }
    return {
        feature: became[place]
        for declaration in (*view.declarations, view.launch_declaration)
        if declaration
        for feature in declaration.features
        if (place := (declaration.name, declaration.source, feature.kind)) in became
    }
