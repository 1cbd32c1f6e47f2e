"""How much one request may hold."""

from collections.abc import Sized

from google.protobuf.message import DecodeError
from google.protobuf.wrappers_pb2 import BytesValue

from launchlink.model.declarations import MAX_FIELDS, Declaration
from launchlink.model.errors import InvalidInput
from launchlink.model.names import MAX_WORD, check_word
from launchlink.model.notices import Notice, NoticeCode
from launchlink.model.phases import Phase
from launchlink.model.resolution import Origin, Outcome
from launchlink.model.state import MAX_REASON
from launchlink.wire.declarations import encode_declaration
from launchlink.wire.packing import as_field, unpack, unpacked_size
from launchlink.wire.rpc import MAX_REPORT, MAX_VIEW
from launchlink.wire.state import check_word_known, set_notices
from launchlink.wire.v1 import declaration_pb2, view_pb2
from launchlink.wire.v1 import service_pb2 as pb

MAX_SOURCES = 64  # At one name.
_MAX_SEALED = 1024
_MAX_FIELDS = 10_000
_MAX_HISTORY = 2000
_MAX_RANKS = 1024
_MAX_NOTICES = 100


def weight(declaration: Declaration) -> int:
    """The most bytes that it adds to the summary of an engine which takes it.

    Each value is there three times: in the seal, and as declared and effective in its receipt. The
    fixed amounts also keep a seal under _MAX_SEALED, and its receipts under _MAX_FIELDS.
    """
    if declaration.empty:
        return 0
    receipts = len(declaration.require) + len(declaration.prefer) + 3 * len(declaration.features)
    each = len(declaration.name) + len(declaration.source) + 128
    return 1024 + 3 * encode_declaration(declaration).ByteSize() + receipts * each


def check_weight(name: str, total: int) -> None:
    if total > MAX_REPORT:
        raise InvalidInput(
            f"the declarations that cover {name} would be too many or too large together: an "
            f"engine would need {total >> 10} KiB to report on them, and has {MAX_REPORT >> 10}"
        )


def check_attach(request: pb.AttachRequest) -> None:
    _at_most(MAX_SOURCES, "expected sources", request.expect)
    _at_most(_MAX_SEALED, "sealed declarations", request.resume.declarations)
    sealed = request.resume.declarations
    if (receipts := sum(map(_wishes, sealed))) > _MAX_FIELDS:
        raise InvalidInput(f"an engine has at most {_MAX_FIELDS} receipts, not {receipts}")
    _at_most(MAX_WORD, "characters in its kind, version and launch", *_words(request))
    check_word("incarnation", request.incarnation)
    for source in request.expect:
        check_word("source", source)


def _wishes(declaration: declaration_pb2.Declaration) -> int:
    return len(declaration.require) + len(declaration.prefer) + len(declaration.features)


def _words(request: pb.AttachRequest) -> tuple[str, ...]:
    return request.kind, request.version, request.launch_id


def check_report(request: pb.SessionRequest) -> None:
    if not 0 < request.sequence < 2**63:
        raise InvalidInput("a report's sequence is from 1 to 2^63")
    state = request.state
    _at_most(_MAX_FIELDS, "receipts", state.receipts)
    _at_most(_MAX_RANKS, "event or metrics sockets", state.kv.sources, state.metrics)
    _at_most(_MAX_NOTICES, "notices", state.notices, state.notice_codes)
    _at_most(MAX_REASON, "characters in its reason", state.reason, state.not_ready_because)
    _at_most(MAX_WORD, "characters in its kind and version", state.kind, state.version)
    own = state.launch_declaration
    _at_most(MAX_FIELDS, "fields or features in its launch", own.require, own.prefer, own.features)
    _as_read(view_pb2.View.STATE_FIELD_NUMBER, state.SerializeToString(), "state")
    check_word_known(Phase, state.phase)
    for receipt in state.receipts:
        check_word_known(Origin, receipt.origin)
        check_word_known(Outcome, receipt.outcome)


def check_size(summary: bytes, *packed: bytes) -> None:
    """Refuses a view that would break every watch that it appears in."""
    if (resolution := sum(map(unpacked_size, packed))) > MAX_REPORT:
        raise InvalidInput(
            f"a resolution has at most {MAX_REPORT >> 10} KiB, not {resolution} bytes"
        )
    # The store gets them packed, and gzip can be padded.
    if (size := len(summary) + max(resolution, sum(map(len, packed)))) > MAX_VIEW:
        raise InvalidInput(f"a view has at most {MAX_VIEW} bytes, not {size}")


def check_resolution(packed: bytes) -> None:
    number = view_pb2.View.RESOLUTION_FIELD_NUMBER
    resolution = _as_read(number, unpack(packed), "resolution").resolution
    _at_most(_MAX_FIELDS, "fields", resolution.fields)
    _at_most(_MAX_HISTORY, "entries in its history", resolution.history)
    for origin in {entry.origin for entry in resolution.history}:
        check_word_known(Origin, origin)


def readable_view(summary: bytes) -> view_pb2.View:
    """Of a stored GetResponse. Older releases took a state that was nested one level too deeply
    for a reader. Such a view keeps only what names its engine.
    """
    try:
        return pb.GetResponse.FromString(summary).view
    except DecodeError:
        view = view_pb2.View.FromString(BytesValue.FromString(summary).value)  # One level less.
    state = view.state
    kept = {key: getattr(state, key) for key in ("phase", "mode", "kind", "version", "detached")}
    state.CopyFrom(view_pb2.EngineState(**kept))
    set_notices(state, Notice("its state was nested too deeply to be read", NoticeCode.TOO_LARGE))
    return view


def _as_read(number: int, part: bytes, what: str) -> view_pb2.View:
    """Parses a part of a view inside a response, so that it is as deeply nested as for a reader."""
    try:
        return pb.GetResponse.FromString(as_field(1, as_field(number, part))).view
    except DecodeError:
        raise InvalidInput(f"the {what} is malformed, or a value is nested too deeply") from None


def _at_most(limit: int, what: str, *parts: Sized) -> None:
    if (found := max(map(len, parts))) > limit:
        raise InvalidInput(f"an engine has at most {limit} {what}, not {found}")
