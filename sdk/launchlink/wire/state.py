"""The parts of a view that an engine reports ⇄ protobuf."""

from __future__ import annotations

import functools
from typing import Any, TypeVar

from launchlink.model.errors import InvalidInput
from launchlink.model.kv import KvDescription
from launchlink.model.notices import Notice, code_of, with_codes
from launchlink.model.phases import Word
from launchlink.model.resolution import Entry
from launchlink.model.shapes import shapes_of
from launchlink.model.state import State
from launchlink.wire.decode_cache import decode_cache
from launchlink.wire.records import Convert, decoder, encoder, numbers, reader, words
from launchlink.wire.v1 import view_pb2 as pb

W = TypeVar("W", bound=Word)


def encode_word(word: Word) -> Any:
    return numbers(word.__class__, _enum(word.__class__))[word]


def decode_word(kind: type[W], number: int) -> W:
    """UNKNOWN for one that a newer release has added."""
    word: W = _words(kind).get(number) or kind["UNKNOWN"]
    return word


def check_word_known(kind: type[Word], number: int) -> None:
    """For the service, which decides by these words, and so cannot take one that it lacks."""
    if number not in _words(kind):
        raise InvalidInput(f"unknown {kind.__name__.lower()} {number}")


def _enum(kind: type) -> Any:
    return pb.DESCRIPTOR.enum_types_by_name[kind.__name__]


@functools.cache
def _words(kind: type) -> dict[int, Any]:
    return words(kind, _enum(kind))


def encode_state(state: State) -> pb.EngineState:
    codes = map(code_of, state.notices)
    return pb.EngineState(**encoder(State, pb.EngineState.DESCRIPTOR)(state), notice_codes=codes)


def set_notices(message: pb.EngineState, *notices: Notice) -> None:
    message.notices[:] = notices
    message.notice_codes[:] = [notice.code for notice in notices]


def notices_in(message: pb.EngineState) -> tuple[Notice, ...]:
    return with_codes(message.notices, message.notice_codes)


def decode_state(message: pb.EngineState) -> State:
    return State(**{name: read(message) for name, read in state_readers().items()})


@functools.cache
def state_readers() -> dict[str, Convert]:
    decode_kv = decode_cache(decoder(KvDescription, pb.KvDescription.DESCRIPTOR))
    return {
        **{name: reader(State, name, pb.EngineState.DESCRIPTOR) for name in shapes_of(State)},
        "notices": notices_in,
        "mode": lambda m: m.mode or State.mode,
        "kv": lambda m: decode_kv(m.kv) if m.HasField("kv") else None,
    }


def encode_entry(entry: Entry) -> pb.Entry:
    return pb.Entry(**encoder(Entry, pb.Entry.DESCRIPTOR)(entry))
