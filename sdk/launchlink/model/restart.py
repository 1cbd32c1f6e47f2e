"""What a restart would change, judged by values and not by who declared them.

The boot is replayed twice, up to the engine's rules: with the declarations that the engine took,
and with today's. The rules cannot be run here, so they are assumed to decide as they did.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence

from launchlink.model.declarable import Declarable, next_boot
from launchlink.model.declarations import Declaration
from launchlink.model.names import MAX_WORD
from launchlink.model.precedence import rank, seal, wishes
from launchlink.model.resolution import Entry, Origin, Resolution
from launchlink.model.secrets import shows_secret
from launchlink.model.values import Redacted, Untyped, Value, abridged, same
from launchlink.model.view import Pending, View

_MAX_PENDING = 100
_MAX_TEXT = 200


def with_declared(
    name: str, others: Sequence[Declaration], new: Declaration
) -> tuple[Declaration, ...]:
    """What an engine of this name would take, once `new` has replaced its source's own."""
    if any(new.spelling == other.spelling for other in others):  # Then it keeps its place.
        return seal(name, others)
    return seal(name, [*(d for d in others if (d.name, d.source) != (new.name, new.source)), new])


def ask_alike(a: Sequence[Declaration], b: Sequence[Declaration]) -> bool:
    """Whether the same values and features win in both, for one who knows nothing of the engine."""

    def asked(sealed: Sequence[Declaration]) -> Value:
        ranked = rank([entry for declaration in sealed for entry in wishes(declaration)])
        features: Value = dict.fromkeys(entry.feature for entry in ranked if entry.feature)
        return [features, {key: [e.origin, e.fields[key]] for key, e in _writers(ranked).items()}]

    return a == b or same(asked(a), asked(b))


def pending_of(
    view: View, declarable: Declarable | None, today: Sequence[Declaration]
) -> tuple[Pending, ...]:
    """If the engine took `today` in place of what it has."""
    if view.mode == "observe":
        return ()
    old, new = (next_boot(view, declarable, sealed) for sealed in (view.declarations, today))
    history = tuple(view.history if view.fields else old)
    changes = {c.field: c for c in _field_changes(view, history, _writers(old), _writers(new))}
    for entry, key in _newly_rejected(old, new):  # The next boot would stop.
        if key not in changes:
            now = view.fields.get(key, view.raw.get(key))
            changes[key] = Pending(key, now, entry.fields[key], entry.source)
    writers = _writers(new)
    for change in _feature_changes(view, today):
        kind = change.field
        keys = {key for entry in (*old, *new) if entry.feature == kind for key in entry.fields}
        # An option may act outside the fields, as through a variable.
        has_options = isinstance(change.now, dict) or isinstance(change.next, dict)
        if has_options or not keys or not keys.isdisjoint(changes):
            for key in keys:
                if key not in writers or writers[key].feature == kind:
                    changes.pop(key, None)  # The feature stands for it.
            changes[kind] = change
    listed = (changes[key] for key in sorted(changes)[:_MAX_PENDING])
    return tuple(map(_for_readers, listed))


def _writers(entries: Iterable[Entry]) -> dict[str, Entry]:
    """The entry that has the last word on each field."""
    return {key: entry for entry in entries for key in entry.written}


def _field_changes(
    view: View, history: tuple[Entry, ...], old: Mapping[str, Entry], new: Mapping[str, Entry]
) -> Iterator[Pending]:
    keys = old.keys() | new.keys()
    naming: dict[str, list[Entry]] = {key: [] for key in keys}
    for entry in history:
        for key in entry.fields.keys() & naming.keys():
            naming[key].append(entry)
    for key, entries in naming.items():
        running = Resolution({key: view.raw.get(key)}, entries=tuple(entries))
        was, will = (w[key].fields[key] if key in w else running.raw[key] for w in (old, new))
        if same(was, will):
            if running.overruled(key):  # That rule would stop a boot that requires the value.
                matters = key in new and new[key].origin is Origin.REQUIRE
            else:  # It may have changed at run time, before anybody asked for it.
                matters = key not in old
            if not matters:
                continue
        if running.in_effect(key, will):
            continue
        now = next((e.fields[key] for e in reversed(entries) if e.writes(key)), running.raw[key])
        if key in new:
            yield Pending(key, now, will, new[key].source)
        elif key in view.explicit:
            yield Pending(key, now, will, "operator")
        elif not running.overruled(key):
            yield Pending(key, now, None, "default")


def _newly_rejected(old: Sequence[Entry], new: Sequence[Entry]) -> list[tuple[Entry, str]]:
    before = {(entry.name, entry.source, key) for entry in old for key in entry.rejected}
    return [(e, key) for e in new for key in e.rejected if (e.name, e.source, key) not in before]


def _feature_changes(view: View, today: Sequence[Declaration]) -> Iterator[Pending]:
    """A feature's value is False, True, or its options."""
    own = [view.launch_declaration] if view.launch_declaration else []
    old, new = (_features([*sealed, *own]) for sealed in (view.declarations, today))
    for kind in sorted(old.keys() | new.keys()):
        (was, _), (will, source) = (each.get(kind, (False, "nobody")) for each in (old, new))
        if was != will:
            yield Pending(kind, was, will, source)


def _features(declarations: Sequence[Declaration]) -> dict[str, tuple[Value, str]]:
    """By kind, the options that win, and the strongest source that asks for the feature."""
    ranked = rank([entry for d in declarations for entry in wishes(d) if entry.feature])
    writers = _writers(ranked)
    found: dict[str, tuple[Value, str]] = {}
    for kind, source in {entry.feature: entry.source for entry in ranked}.items():
        options: Value = {
            key.removeprefix(f"{kind}."): entry.fields[key]
            for key, entry in writers.items()
            if entry.feature == kind and entry.fields[key] is not None
        }
        found[kind] = options or True, source
    return found


def _for_readers(change: Pending) -> Pending:
    """Short and with no secret, whatever the engine has reported."""
    now, will = (_short(change.field, value) for value in (change.now, change.next))
    return Pending(change.field[:MAX_WORD], now, will, change.source[:MAX_WORD])


def _short(key: str, value: Value) -> Value:
    value = abridged(value.apparent if isinstance(value, Untyped) else value, _MAX_TEXT)
    return Redacted() if shows_secret(key, value) else value
