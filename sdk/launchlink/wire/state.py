"""The parts of a view that an engine reports ⇄ protobuf."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from operator import attrgetter
from typing import Any, TypeVar

from launchlink.model.errors import InvalidInput
from launchlink.model.kv import Capacity, EventSource, KvDescription, MetricsSource
from launchlink.model.phases import Phase, Word
from launchlink.model.resolution import Entry, Origin, Outcome, Receipt
from launchlink.model.view import State
from launchlink.wire.declarations import decode_declaration, encode_declaration
from launchlink.wire.decode_cache import decode_cache
from launchlink.wire.records import as_dataclass
from launchlink.wire.v1 import view_pb2 as pb
from launchlink.wire.values import (
    decode_fields,
    decode_value,
    encode_fields,
    encode_value,
)

W = TypeVar("W", bound=Word)

_RECEIPT_VALUES = ("declared", "effective", "replaced")
_WORDS: dict[type[Word], dict[int, Any]] = {
    kind: {
        getattr(pb, f"{kind.__name__.upper()}_{word.name}"): word
        for word in kind
        if word != "unknown"
    }
    for kind in (Phase, Origin, Outcome)
}


def encode_word(word: Word) -> Any:
    return getattr(pb, f"{type(word).__name__.upper()}_{word.name}")


def decode_word(kind: type[W], number: int) -> W:
    """UNKNOWN for one that a newer release has added."""
    word: W = _WORDS[kind].get(number) or kind["UNKNOWN"]
    return word


def check_word_known(kind: type[Word], number: int) -> None:
    """For the service, which must pass on no value that would make a reader of 0.1.0 raise."""
    if number not in _WORDS[kind]:
        raise InvalidInput(f"unknown {kind.__name__.lower()} {number}")


def encode_state(state: State) -> pb.EngineState:
    handed = state.launch_declaration
    return pb.EngineState(
        phase=encode_word(state.phase),
        reason=state.reason,
        kind=state.kind,
        version=state.version,
        host=state.host,
        mode=state.mode,
        receipts=map(_encode_receipt, state.receipts),
        kv=pb.KvDescription(**dataclasses.asdict(state.kv)) if state.kv else None,
        metrics=[pb.MetricsSource(**vars(source)) for source in state.metrics],
        capacity=pb.Capacity(**vars(state.capacity)) if state.capacity else None,
        notices=state.notices,
        detached=state.detached,
        launch_declaration=encode_declaration(handed) if handed else None,
    )


def decode_state(message: pb.EngineState) -> State:
    return State(**{name: read(message) for name, read in STATE_PARTS.items()})


@decode_cache
def _decode_kv(message: pb.KvDescription) -> KvDescription:
    return as_dataclass(
        KvDescription,
        message,
        total_blocks=message.total_blocks if message.HasField("total_blocks") else None,
        dtype=message.dtype or None,
        sources=tuple(
            as_dataclass(EventSource, source, replay_endpoint=source.replay_endpoint or None)
            for source in message.sources
        ),
    )


STATE_PARTS: dict[str, Callable[[pb.EngineState], Any]] = {
    **{name: attrgetter(name) for name in ("reason", "kind", "version", "host", "detached")},
    "mode": lambda m: m.mode or "enforce",
    "phase": lambda m: decode_word(Phase, m.phase),
    "receipts": lambda m: tuple(map(_decode_receipt, m.receipts)),
    "kv": lambda m: _decode_kv(m.kv) if m.HasField("kv") else None,
    "metrics": lambda m: tuple(as_dataclass(MetricsSource, source) for source in m.metrics),
    "capacity": lambda m: as_dataclass(Capacity, m.capacity) if m.HasField("capacity") else None,
    "notices": lambda m: tuple(m.notices),
    "launch_declaration": lambda m: (
        decode_declaration(m.launch_declaration) if m.HasField("launch_declaration") else None
    ),
}


def _encode_receipt(receipt: Receipt) -> pb.Receipt:
    values = {key: encode_value(getattr(receipt, key)) for key in _RECEIPT_VALUES}
    words = {"origin": encode_word(receipt.origin), "outcome": encode_word(receipt.outcome)}
    return pb.Receipt(**{**vars(receipt), **values, **words})


def _decode_receipt(message: pb.Receipt) -> Receipt:
    return as_dataclass(
        Receipt,
        message,
        origin=decode_word(Origin, message.origin),
        outcome=decode_word(Outcome, message.outcome),
        **{
            key: decode_value(getattr(message, key)) if message.HasField(key) else None  # type: ignore[arg-type]
            for key in _RECEIPT_VALUES
        },
    )


def encode_entry(entry: Entry) -> pb.Entry:
    return pb.Entry(
        source=entry.source,
        origin=encode_word(entry.origin),
        fields=encode_fields(entry.fields),
        name=entry.name,
        feature=entry.feature,
        yielded=sorted(entry.yielded),
        rejected=entry.rejected,
    )


def decode_entry(message: pb.Entry) -> Entry:
    return Entry(
        message.source,
        decode_fields(message.fields),
        decode_word(Origin, message.origin),
        message.name,
        message.feature,
        frozenset(message.yielded),
        dict(message.rejected),
    )
