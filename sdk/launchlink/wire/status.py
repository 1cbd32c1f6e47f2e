"""Errors ⇄ gRPC statuses."""

from __future__ import annotations

import re
from typing import Any

import grpc

from launchlink.model import errors
from launchlink.model.precedence import Claim, Clash, Conflict
from launchlink.model.values import Opaque, show
from launchlink.wire.v1 import service_pb2 as pb
from launchlink.wire.values import decode_value, encode_value

TRAILER = "launchlink-refusal-bin"
# Past 8 KB of trailers, a client sees RESOURCE_EXHAUSTED instead. Percent-encoding can triple the
# text, and base64 adds a third to the facts.
_MAX_TEXT = 1000
_MAX_FACTS = 3000
_MAX_VALUE = 200
_MAX_REASON = 400

_Code = grpc.StatusCode
# A server that shuts down cancels its calls; one that dies can reset them.
PASSING = (_Code.UNAVAILABLE, _Code.DEADLINE_EXCEEDED, _Code.CANCELLED, _Code.INTERNAL)
_REFUSALS: dict[type[errors.LaunchlinkError], tuple[pb.Reason.ValueType, grpc.StatusCode]] = {
    errors.InvalidInput: (pb.REASON_INVALID, _Code.INVALID_ARGUMENT),
    errors.WrongPhase: (pb.REASON_INVALID, _Code.INVALID_ARGUMENT),
    errors.OverQuota: (pb.REASON_OVER_QUOTA, _Code.RESOURCE_EXHAUSTED),
    errors.NotFound: (pb.REASON_NOT_FOUND, _Code.NOT_FOUND),
    Conflict: (pb.REASON_CONFLICT, _Code.FAILED_PRECONDITION),
    errors.TooLate: (pb.REASON_TOO_LATE, _Code.FAILED_PRECONDITION),
    errors.Rejected: (pb.REASON_REJECTED, _Code.INVALID_ARGUMENT),
    errors.NameInUse: (pb.REASON_NAME_IN_USE, _Code.ALREADY_EXISTS),
    errors.SourcesMissing: (pb.REASON_SOURCES_MISSING, _Code.FAILED_PRECONDITION),
    errors.Replaced: (pb.REASON_REPLACED, _Code.ABORTED),
    errors.ServiceError: (pb.REASON_STORE, _Code.INTERNAL),
    errors.Unavailable: (pb.REASON_UNAVAILABLE, _Code.UNAVAILABLE),
    errors.Overloaded: (pb.REASON_OVERLOADED, _Code.RESOURCE_EXHAUSTED),
    errors.AccessDenied: (pb.REASON_DENIED, _Code.PERMISSION_DENIED),
    errors.Unauthenticated: (pb.REASON_UNAUTHENTICATED, _Code.UNAUTHENTICATED),
}


def reason_of(error: errors.LaunchlinkError) -> tuple[pb.Reason.ValueType, grpc.StatusCode]:
    return next(_REFUSALS[kind] for kind in type(error).__mro__ if kind in _REFUSALS)


def encode_error(error: errors.LaunchlinkError) -> tuple[grpc.StatusCode, str, Any]:
    """The code, text and trailers with which to end a call."""
    reason, code = reason_of(error)
    clashes = getattr(error, "clashes", ())
    subjects = getattr(error, "engines", ()) or getattr(error, "sources", ())
    reasons = list(getattr(error, "reasons", {}).items())
    refusal = pb.Refusal(
        reason=reason,
        name=getattr(error, "name", ""),
        clashes=map(encode_clash, clashes[:100]),
        subjects=subjects[:100],
        total=len(clashes or subjects or reasons),
        rejected={
            key: why.encode()[:_MAX_REASON].decode(errors="ignore") for key, why in reasons[:4]
        },
    )
    while refusal.ByteSize() > _MAX_FACTS:
        del (refusal.clashes or refusal.subjects)[-1]
    text = str(error).encode()[:_MAX_TEXT].decode(errors="ignore")
    return code, text, ((TRAILER, refusal.SerializeToString()),)


def decode_error(failure: Any, address: str) -> errors.LaunchlinkError:
    """The error for a failed call, of the blocking API or of `grpc.aio`."""
    code, text = failure.code(), failure.details() or ""
    trailers = dict(iter(failure.trailing_metadata() or ()))
    refusal = pb.Refusal.FromString(trailers.get(TRAILER, b""))
    match refusal.reason:
        case pb.REASON_NOT_FOUND:
            return errors.NotFound(refusal.name)
        case pb.REASON_CONFLICT:
            clashes = list(map(decode_clash, refusal.clashes))
            return Conflict(refusal.name, clashes, refusal.total)
        case pb.REASON_TOO_LATE:
            return errors.TooLate(refusal.name, list(refusal.subjects), refusal.total)
        case pb.REASON_REJECTED:
            return errors.Rejected(
                refusal.name, dict(sorted(refusal.rejected.items())), refusal.total
            )
        case pb.REASON_NAME_IN_USE:
            return errors.NameInUse(refusal.name)
        case pb.REASON_SOURCES_MISSING:
            return errors.SourcesMissing(refusal.name, list(refusal.subjects))
        case pb.REASON_REPLACED:
            return errors.Replaced(refusal.name)
        case pb.REASON_UNAVAILABLE:
            return errors.Unreachable(address, text)
        case pb.REASON_OVERLOADED:
            return errors.Overloaded(text)
        case pb.REASON_OVER_QUOTA:
            return errors.OverQuota(text)
        case pb.REASON_DENIED:
            return errors.AccessDenied(text)
        case pb.REASON_UNAUTHENTICATED:
            return errors.Unauthenticated(text)
    if code in (_Code.INVALID_ARGUMENT, _Code.RESOURCE_EXHAUSTED):
        return errors.InvalidInput(text)
    if code is _Code.DEADLINE_EXCEEDED:
        return errors.Unreachable(address, "the call timed out")
    if not refusal.reason and code in PASSING:
        return errors.Unreachable(address, cause_in(text))
    return errors.ServiceError(
        text if refusal.reason else f"{address} answered {code.name}: {text}"
    )


def cause_in(details: str) -> str:
    """What matters in gRPC's account of a failed connection."""
    if "CERTIFICATE_VERIFY_FAILED" in details:
        return "its certificate has expired, or is not from the authority that this end trusts"
    if re.search("Hostname Verification|not in peer certificate", details):
        return "its certificate is for another host"
    if alert := re.search(r"OPENSSL_internal:(\w+)", details):
        return f"the TLS handshake failed with {alert[1]}"
    return details.rpartition(": ")[2].rstrip("]") or "the connection broke"


def encode_clash(clash: Clash) -> pb.Clash:
    def side(claim: Claim) -> pb.Clash.Side:
        value = encode_value(claim.value)
        if value.ByteSize() > _MAX_VALUE:
            value = encode_value(Opaque(show(claim.value, 40)))
        return pb.Clash.Side(source=claim.source, name=claim.name, value=value)

    return pb.Clash(field=clash.field, ours=side(clash.ours), theirs=side(clash.theirs))


def decode_clash(message: pb.Clash) -> Clash:
    sides = (Claim(s.source, s.name, decode_value(s.value)) for s in (message.ours, message.theirs))
    return Clash(message.field, *sides)
