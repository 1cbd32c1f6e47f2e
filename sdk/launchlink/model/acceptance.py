"""What a known engine would reject at its next start, told without asking it."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from launchlink.model.admission import NOT_ALLOWED, Admission
from launchlink.model.declarations import Declaration
from launchlink.model.resolution import Entry
from launchlink.model.schema import FieldSpec
from launchlink.model.values import same
from launchlink.model.view import View

_ANYTHING = FieldSpec("", Any, remote=True)
_GUARDED = FieldSpec("", Any)


@dataclass(frozen=True)
class Acceptance:
    """An engine reports this with its fields."""

    fields: Mapping[str, FieldSpec]
    """Those that a launcher may declare, and the secrets."""
    rejected_features: Mapping[str, str]


def rejections(
    declared: Declaration, view: View, acceptance: Acceptance | None, beside: Collection[str]
) -> dict[str, str]:
    """The engine's reason for each field and feature. `beside` has all fields that it would take.

    What its operator allows and has installed may have changed since an engine ended. So of such an
    engine, only the names and types of its fields count.
    """
    lives = view.phase.live and acceptance is not None
    rules = acceptance.fields if acceptance else {}
    schema = {key: rules.get(key, _GUARDED if lives else _ANYTHING) for key in view.raw}
    own = view.launch_declaration
    vouched = {**own.prefer, **own.require} if own else {}
    wanted = Entry(declared.source, {**declared.prefer, **declared.require})
    checked = Admission(schema, (), lambda *_: {}, vouched=vouched).checked(wanted)
    found = dict(checked.rejected)
    for key, value in checked.written.items():
        held = (view.raw[key], view.fields.get(key, view.raw[key]))
        if (why := schema[key].pinned) and not any(same(value, each) for each in held):
            found[key] = f"not supported here: {why}"
    for feature in declared.features:
        why = acceptance.rejected_features.get(feature.kind, "") if acceptance and lives else ""
        # The engine tried the feature with no options, and beside the operator's fields alone.
        alike = feature == type(feature)() or why.startswith(NOT_ALLOWED)
        if why and alike and not any(key in why for key in beside):
            found[feature.kind] = why
    return found
