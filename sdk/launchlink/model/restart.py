"""What a restart would change, judged by values and not by who declared them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from launchlink.model.declarations import Declaration
from launchlink.model.precedence import seal
from launchlink.model.resolution import Outcome
from launchlink.model.values import Opaque, Untyped, Value, same, show
from launchlink.model.view import Pending, View

_MAX_PENDING = 100
_MAX_TEXT = 200


class _Wish(NamedTuple):
    value: Value
    source: str
    required: bool
    is_feature: bool = False


def ask_alike(a: Sequence[Declaration], b: Sequence[Declaration]) -> bool:
    """Whether any engine would boot alike with either. Each has the weakest first."""
    return a == b or not _differences(a, b)


def with_declared(
    name: str, others: Sequence[Declaration], new: Declaration
) -> tuple[Declaration, ...]:
    """What an engine of this name would take, once `new` has replaced its source's own."""
    kept = (d for d in others if (d.name, d.source) != (new.name, new.source))
    return seal(name, others if new in others else [*kept, new])


def pending_of(view: View, today: Sequence[Declaration]) -> tuple[Pending, ...]:
    """If the engine took `today` in place of what it has. Without its fields, any change counts."""
    then, now = list(view.declarations), list(today)
    if own := view.launch_declaration:
        then.append(own)
        now.append(_unless_contradicted(own, today))
    for sealed in (then, now):
        sealed.sort(key=lambda declaration: len(declaration.name))
    changes = (_change(view, key, *wishes) for key, wishes in _differences(then, now).items())
    return tuple(filter(None, changes))[:_MAX_PENDING]


def _unless_contradicted(own: Declaration, today: Sequence[Declaration]) -> Declaration:
    """A restart could not keep a requirement of its own that a standing one contradicts."""
    others = _winners([d for d in today if d.source != own.source or d.name == own.name])
    taken = {key for key, wish in others.items() if wish.required}
    return replace(own, require={k: v for k, v in own.require.items() if k not in taken})


def _differences(
    a: Sequence[Declaration], b: Sequence[Declaration]
) -> dict[str, tuple[_Wish | None, _Wish | None]]:
    then, now = _winners(a), _winners(b)
    pairs = {key: (then.get(key), now.get(key)) for key in sorted(then | now)}
    return {
        key: (old, new)
        for key, (old, new) in pairs.items()
        if not (old and new and old.required == new.required and same(old.value, new.value))
    }


def _winners(sealed: Sequence[Declaration]) -> dict[str, _Wish]:
    """Within a source the narrower name wins. Else a requirement does, and then the later."""
    wishes: dict[tuple[str, str], _Wish] = {}
    for d in sealed:
        own = {key: _Wish(value, d.source, False) for key, value in d.prefer.items()}
        own |= {key: _Wish(value, d.source, True) for key, value in d.require.items()}
        for feature in d.features:
            options: Value = {key: value for key, value in vars(feature).items() if value}
            own[feature.kind] = _Wish(options or True, d.source, True, is_feature=True)
        for key, wish in own.items():
            wishes.pop((d.source, key), None)  # So that it comes last.
            wishes[d.source, key] = wish
    ranked = sorted(wishes.items(), key=lambda item: item[1].required)
    return {key: wish for (_, key), wish in ranked}


def _change(view: View, key: str, old: _Wish | None, new: _Wish | None) -> Pending | None:
    if any(wish and wish.is_feature for wish in (old, new)):
        return _if_other(key, old.value if old else False, new or _Wish(False, "nobody", True))
    if key not in view.fields:
        return (
            _if_other(key, old and old.value, new) if new else _to_default(key, old and old.value)
        )
    now, raw = view.fields[key], view.raw[key]
    applied = [r.declared for r in view.receipts if (r.field, r.outcome) == (key, Outcome.APPLIED)]
    was_required = bool(old and old.required)
    if key in view.explicit and not (new and new.required):  # No preference beats the flag.
        return _if_other(key, now, _Wish(raw, "operator", True)) if was_required else None
    if new:  # The engine may hold the same value in its own spelling.
        return (
            None if any(same(new.value, value) for value in applied) else _if_other(key, now, new)
        )
    return _to_default(key, now) if (was_required or applied) and not same(raw, now) else None


def _if_other(key: str, now: Value, wish: _Wish) -> Pending | None:
    return None if same(now, wish.value) else Pending(key, _cut(now), _cut(wish.value), wish.source)


def _to_default(key: str, now: Value) -> Pending:
    return Pending(key, _cut(now), None, "default")


def _cut(value: Value) -> Value:
    value = value.apparent if isinstance(value, Untyped) else value
    return value if len(show(value, 2 * _MAX_TEXT)) <= _MAX_TEXT else Opaque(show(value, 40))
