"""How much one request may hold."""

from collections.abc import Sized
from typing import Any

from google.protobuf.message import DecodeError

from launchlink.model.errors import InvalidInput
from launchlink.model.names import MAX_WORD, check_word
from launchlink.model.resolution import Origin
from launchlink.model.view import MAX_REASON
from launchlink.wire.rpc import MAX_VIEW
from launchlink.wire.state import decode_word
from launchlink.wire.v1 import service_pb2 as pb

MAX_SOURCES = 64  # At one name.
_MAX_SEALED = 1024
_MAX_FIELDS = 10_000
_MAX_HISTORY = 2000
_MAX_RANKS = 1024
_MAX_NOTICES = 100


def check_attach(request: pb.AttachRequest) -> None:
    _at_most(MAX_SOURCES, "expected sources", request.expect)
    _at_most(_MAX_SEALED, "sealed declarations", request.resume.declarations)
    _at_most(MAX_WORD, "characters in its kind, version and launch", *_words(request))
    check_word("incarnation", request.incarnation)
    for source in request.expect:
        check_word("source", source)


def _words(request: pb.AttachRequest) -> tuple[str, ...]:
    return request.kind, request.version, request.launch_id


def check_report(request: Any) -> None:
    if not 0 < request.sequence < 2**63:
        raise InvalidInput("a report's sequence is from 1 to 2^63")
    state = request.state
    _at_most(_MAX_FIELDS, "receipts", state.receipts)
    _at_most(_MAX_RANKS, "event or metrics sources", state.kv.sources, state.metrics)
    _at_most(_MAX_NOTICES, "notices", state.notices)
    _at_most(MAX_REASON, "characters in its reason", state.reason)


def check_view(full: bytes) -> None:
    """Refuses a view that would break every watch that it appears in."""
    if len(full) > MAX_VIEW:
        raise InvalidInput(f"a view has at most {MAX_VIEW} bytes, not {len(full)}")
    try:
        resolution = pb.GetResponse.FromString(full).view.resolution
    except DecodeError:
        raise InvalidInput("the resolution is malformed, or a value is nested too deeply") from None
    _at_most(_MAX_FIELDS, "fields", resolution.fields)
    _at_most(_MAX_HISTORY, "entries in its history", resolution.history)
    for origin in {entry.origin for entry in resolution.history}:
        decode_word(Origin, origin)


def _at_most(limit: int, what: str, *parts: Sized) -> None:
    if (found := max(map(len, parts))) > limit:
        raise InvalidInput(f"an engine has at most {limit} {what}, not {found}")
