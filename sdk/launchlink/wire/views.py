"""Views ⇄ protobuf."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Generic, TypeVar

from launchlink.model.errors import InvalidInput
from launchlink.model.kv import Capacity, EventSource, KvDescription, MetricsSource
from launchlink.model.phases import Phase, Word
from launchlink.model.resolution import Entry, Origin, Outcome, Receipt, Resolution
from launchlink.model.view import Ending, State, View
from launchlink.wire.declarations import decode_declaration
from launchlink.wire.v1 import view_pb2 as pb
from launchlink.wire.values import (
    decode_fields,
    decode_value,
    encode_fields,
    encode_value,
    write_value,
)

T = TypeVar("T")
W = TypeVar("W", bound=Word)

_RECEIPT_VALUES = ("declared", "effective", "replaced")
_WORDS: dict[type[Word], dict[int, Any]] = {
    kind: {getattr(pb, f"{kind.__name__.upper()}_{word.name}"): word for word in kind}
    for kind in (Phase, Origin, Outcome)
}


def encode_word(word: Word) -> Any:
    return getattr(pb, f"{type(word).__name__.upper()}_{word.name}")


def decode_word(kind: type[W], number: int) -> W:
    if number not in _WORDS[kind]:
        raise InvalidInput(f"unknown {kind.__name__.lower()} {number}")
    word: W = _WORDS[kind][number]
    return word


def encode_state(state: State) -> pb.EngineState:
    return pb.EngineState(
        phase=encode_word(state.phase),
        reason=state.reason,
        kind=state.kind,
        version=state.version,
        host=state.host,
        receipts=map(_encode_receipt, state.receipts),
        kv=pb.KvDescription(**dataclasses.asdict(state.kv)) if state.kv else None,
        metrics=[pb.MetricsSource(**vars(source)) for source in state.metrics],
        capacity=pb.Capacity(**vars(state.capacity)) if state.capacity else None,
        notices=state.notices,
        detached=state.detached,
    )


def decode_state(message: pb.EngineState) -> State:
    return State(
        phase=decode_word(Phase, message.phase),
        reason=message.reason,
        kind=message.kind,
        version=message.version,
        host=message.host,
        receipts=tuple(map(_decode_receipt, message.receipts)),
        kv=_decode_kv(message.kv) if message.HasField("kv") else None,
        metrics=tuple(_record(MetricsSource, source) for source in message.metrics),
        capacity=_record(Capacity, message.capacity) if message.HasField("capacity") else None,
        notices=tuple(message.notices),
        detached=message.detached,
    )


def encode_resolution(resolution: Resolution, namespaces: Mapping[str, str]) -> pb.Resolution:
    message = pb.Resolution(history=map(_encode_entry, resolution.entries))
    for key, raw in resolution.raw.items():
        field = message.fields[key]
        field.namespace = namespaces[key]
        field.explicit = key in resolution.explicit
        write_value(field.raw, raw)
        if resolution.complete:
            write_value(field.value, resolution.fields[key])
    return message


def decode_view(message: pb.View) -> View:
    fields = message.resolution.fields
    resolved = bool(fields) and fields[next(iter(fields))].HasField("value")
    previous = None
    if message.HasField("previous"):
        phase = decode_word(Phase, message.previous.phase)
        previous = _record(Ending, message.previous, phase=phase)
    return View(
        **vars(decode_state(message.state)),
        name=message.name,
        incarnation=message.incarnation,
        epoch=message.epoch,
        revision=message.revision,
        attached_revision=message.attached_revision,
        launch_id=message.launch_id,
        declarations=tuple(map(decode_declaration, message.declarations)),
        stale=message.stale,
        previous=previous,
        fields=_Column(fields if resolved else {}, lambda field: decode_value(field.value)),
        raw=_Column(fields, lambda field: decode_value(field.raw)),
        explicit=_Column(fields, lambda field: field.explicit),
        namespaces=_Column(fields, lambda field: field.namespace),
        history=tuple(map(_decode_entry, message.resolution.history)),
    )


class _Column(Mapping[str, T], Generic[T]):
    """One aspect of each field, decoded when it is read: most readers want five of 600."""

    def __init__(self, fields: Mapping[str, pb.Field], read: Callable[[pb.Field], T]) -> None:
        self._fields = fields
        self._read = read

    def __getitem__(self, key: str) -> T:
        if key not in self._fields:  # Indexing a protobuf map would add the key.
            raise KeyError(key)
        return self._read(self._fields[key])

    def __contains__(self, key: object) -> bool:
        return isinstance(key, str) and key in self._fields

    def __iter__(self) -> Iterator[str]:
        return iter(sorted(self._fields))

    def __len__(self) -> int:
        return len(self._fields)

    def __repr__(self) -> str:
        return repr(dict(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (list(self.items()),)


def _record(kind: Callable[..., T], message: object, **converted: Any) -> T:
    """A dataclass from a message with fields of the same names."""
    names = (field.name for field in dataclasses.fields(kind))  # type: ignore[arg-type]
    return kind(**{n: getattr(message, n) for n in names if n not in converted}, **converted)


def _decode_kv(message: pb.KvDescription) -> KvDescription:
    return _record(
        KvDescription,
        message,
        total_blocks=message.total_blocks if message.HasField("total_blocks") else None,
        dtype=message.dtype or None,
        sources=tuple(
            _record(EventSource, source, replay_endpoint=source.replay_endpoint or None)
            for source in message.sources
        ),
    )


def _encode_receipt(receipt: Receipt) -> pb.Receipt:
    values = {key: encode_value(getattr(receipt, key)) for key in _RECEIPT_VALUES}
    words = {"origin": encode_word(receipt.origin), "outcome": encode_word(receipt.outcome)}
    return pb.Receipt(**{**vars(receipt), **values, **words})


def _decode_receipt(message: pb.Receipt) -> Receipt:
    return _record(
        Receipt,
        message,
        origin=decode_word(Origin, message.origin),
        outcome=decode_word(Outcome, message.outcome),
        **{
            key: decode_value(getattr(message, key)) if message.HasField(key) else None  # type: ignore[arg-type]
            for key in _RECEIPT_VALUES
        },
    )


def _encode_entry(entry: Entry) -> pb.Entry:
    return pb.Entry(
        source=entry.source,
        origin=encode_word(entry.origin),
        fields=encode_fields(entry.fields),
        name=entry.name,
        feature=entry.feature,
        yielded=sorted(entry.yielded),
        rejected=entry.rejected,
    )


def _decode_entry(message: pb.Entry) -> Entry:
    return Entry(
        message.source,
        decode_fields(message.fields),
        decode_word(Origin, message.origin),
        message.name,
        message.feature,
        frozenset(message.yielded),
        dict(message.rejected),
    )
