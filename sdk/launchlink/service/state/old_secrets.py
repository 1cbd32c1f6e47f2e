"""Hides the secrets that older releases let into declarations, in stored messages. No I/O.

An engine that took such a declaration may have repeated its secret anywhere in its view. The
messages are changed in place, so that all else in them stays as it was stored.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from hashlib import sha256
from typing import TypeAlias

from launchlink.model.secrets import MASK, Redactor, holds_secret, shows_secret
from launchlink.model.values import Value, same, shown
from launchlink.wire.v1 import declaration_pb2, service_pb2, value_pb2, view_pb2
from launchlink.wire.values import decode_value, encode_value

QUICKLY_SEARCHED = 4096  # Bytes. The slowest text of this size takes about 10 ms.

Secret = tuple[str, bytes]
"""The name of a field, and its serialized Value."""

_Named = tuple[str, value_pb2.Value]
_WithReason: TypeAlias = (
    "view_pb2.EngineState | view_pb2.Receipt | view_pb2.Ending | service_pb2.PastEngine"
)


def _secrets(values: Iterable[_Named]) -> frozenset[Secret]:
    return frozenset(
        (name, message.SerializeToString())
        for name, message in values
        if shows_secret(name, decode_value(message))
    )


def _declared(declaration: declaration_pb2.Declaration) -> list[_Named]:
    return [*declaration.require.items(), *declaration.prefer.items()]


def _pending(view: view_pb2.View) -> list[_Named]:
    return [(each.field, value) for each in view.pending for value in (each.now, each.next)]


@dataclass
class _Search:
    found: frozenset[Secret] | None = None


@functools.lru_cache(16_384)
def _search_by_digest(_digest: bytes) -> _Search:
    return _Search()


def _search_of(declaration: declaration_pb2.Declaration) -> _Search:
    """A search can be long, and the same values return in each change and each engine's view."""
    values = declaration_pb2.Declaration(require=declaration.require, prefer=declaration.prefer)
    return _search_by_digest(sha256(values.SerializeToString(deterministic=True)).digest())


def note_harmless(declaration: declaration_pb2.Declaration) -> None:
    """For one that today's rules have let in."""
    _search_of(declaration).found = frozenset()


def secrets_in_declaration(declaration: declaration_pb2.Declaration) -> frozenset[Secret]:
    if (search := _search_of(declaration)).found is None:
        search.found = _secrets(_declared(declaration))
    return search.found


def secrets_in_view(view: view_pb2.View) -> frozenset[Secret]:
    """Those that it took, and those that a restart would give it."""
    return _secrets(_pending(view)).union(*map(secrets_in_declaration, view.declarations))


def hide_in_change(change: service_pb2.DeclarationChange) -> bool:
    """Whether there was anything to hide."""
    secrets = secrets_in_declaration(change.declaration) | secrets_in_declaration(change.replaced)
    if secrets:
        _hide_values(secrets, [*_declared(change.declaration), *_declared(change.replaced)])
    return bool(secrets)


def hide_in_view(view: view_pb2.View, *apart: view_pb2.Resolution) -> bool:
    """Whether there was anything to hide. `apart` are parts of it that are stored elsewhere."""
    redactor, resolutions = Redactor(), (view.resolution, *apart)
    if secrets := secrets_in_view(view):
        redactor = _hide_values(secrets, _values(view, resolutions))
        _hide_texts(redactor, view.state, resolutions)
    # A view that took no secret may still quote why its predecessor failed.
    return hide_in_reason(view.previous, redactor) or bool(secrets)


def hide_in_reason(message: _WithReason, redactor: Redactor) -> bool:
    """Whether the message's `reason` had anything to hide."""
    reason = redactor.message(message.reason)
    if reason.count(MASK) <= message.reason.count(MASK):
        return False
    message.reason = reason
    return True


def _hidden(redactor: Redactor, name: str, value: Value) -> Value:
    return shown(redactor.fields({name: value})[name])


def _hide_values(secrets: Iterable[Secret], values: Iterable[_Named]) -> Redactor:
    """Gives a redactor that knows the secrets."""
    redactor = Redactor()
    for name, stored in secrets:
        redactor.fields({name: decode_value(value_pb2.Value.FromString(stored))})
    for name, message in values:
        value = decode_value(message)
        hidden = _hidden(redactor, name, value)
        # What a view would hide only for where it stands, such as any header, is no secret.
        if holds_secret(name, value) or not same(hidden, _hidden(Redactor(), name, value)):
            message.CopyFrom(encode_value(hidden))
    return redactor


def _values(view: view_pb2.View, resolutions: Iterable[view_pb2.Resolution]) -> Iterator[_Named]:
    yield from _pending(view)
    for declaration in (*view.declarations, view.state.launch_declaration):
        yield from _declared(declaration)
    for receipt in view.state.receipts:
        for value in (receipt.declared, receipt.effective, receipt.replaced):
            yield receipt.field, value
    for resolution in resolutions:
        for name, field in resolution.fields.items():
            yield from ((name, field.raw), (name, field.value))
        for entry in resolution.history:
            yield from entry.fields.items()


def _hide_texts(
    redactor: Redactor, state: view_pb2.EngineState, resolutions: Iterable[view_pb2.Resolution]
) -> None:
    state.notices[:] = [redactor.message(notice) for notice in state.notices]
    state.not_ready_because = redactor.message(state.not_ready_because)
    hide_in_reason(state, redactor)
    for receipt in state.receipts:
        hide_in_reason(receipt, redactor)
    for resolution in resolutions:
        for texts in (resolution.environment, *(entry.rejected for entry in resolution.history)):
            texts.update({key: redactor.message(text) for key, text in texts.items()})
