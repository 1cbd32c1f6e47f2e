"""Each call that ends by itself: its request, and how to read the answer."""

from __future__ import annotations

import signal
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

from launchlink.model.declarations import Declaration, Want
from launchlink.model.errors import InvalidInput, LaunchlinkError, Unreachable
from launchlink.model.history import DeclarationChange, PastEngine
from launchlink.model.names import check_name, check_prefix, check_word
from launchlink.model.preview import Effect, Preview
from launchlink.model.view import View
from launchlink.wire import rpc, unparsed
from launchlink.wire.declarations import decode_declaration, encode_declaration
from launchlink.wire.records import decoder
from launchlink.wire.status import decode_clash
from launchlink.wire.v1 import service_pb2 as pb
from launchlink.wire.views import decode_view

T = TypeVar("T")
U = TypeVar("U")

TIMEOUT = 10.0
_ASKED_TO_STOP = (-signal.SIGTERM, -signal.SIGINT)
BASIS = pb.GetRevisionRequest()
CLOSED = "the client is closed"
WATCH = replace(rpc.WATCH, response=unparsed.WatchResponse)
_GET = replace(rpc.GET, response=unparsed.GetResponse)
_GET_PAST = replace(rpc.GET_PAST, response=unparsed.GetPastResponse)


@dataclass(frozen=True)
class Call(Generic[T]):
    method: rpc.Rpc[Any, Any]
    request: Any
    read: Callable[[Any], T]
    """Takes the response, or for a stream the list of them."""

    @property
    def needs_basis(self) -> bool:
        """A new one for each attempt, so that one which arrives late undoes nothing."""
        return self.method in (rpc.DECLARE, rpc.WITHDRAW)

    def then(self, convert: Callable[[T], U]) -> Call[U]:
        return Call(self.method, self.request, lambda answer: convert(self.read(answer)))

    def explained(self, error: LaunchlinkError) -> LaunchlinkError:
        """The error with which to give up."""
        if isinstance(error, Unreachable) and self.needs_basis and self.request.HasField("basis"):
            return Unreachable(error.address, error.cause, sent=True)
        return error


def declaration_of(
    name: str | Declaration, source: str | None, wants: Iterable[Want]
) -> Declaration:
    """In place of the name, there may be a declaration to make again."""
    if isinstance(name, Declaration):
        return Declaration.of(name.name, name.source if source is None else source, [name, *wants])
    if source is None:
        raise InvalidInput('say who declares, as in source="planner"')
    return Declaration.of(name, source, wants)


def declare(declaration: Declaration, next_start: bool, force: bool) -> Call[tuple[str, int]]:
    """It gives the epoch and the revision."""
    sent = encode_declaration(declaration)
    request = pb.DeclareRequest(declaration=sent, next_start=next_start, force=force)
    return Call(rpc.DECLARE, request, lambda response: (response.epoch, response.revision))


def preview(declaration: Declaration, after: Iterable[Declaration]) -> Call[Preview]:
    def read(sent: list[pb.PreviewResponse]) -> Preview:
        effect = decoder(Effect, pb.Effect.DESCRIPTOR)
        return Preview(
            tuple(map(decode_clash, sent[0].clashes)),
            dict(sorted(sent[0].rejected.items())),
            tuple(effect(each.effect) for each in sent if each.HasField("effect")),
        )

    request = pb.PreviewRequest(
        declaration=encode_declaration(declaration), after=map(encode_declaration, after)
    )
    return Call(rpc.PREVIEW, request, read)


def withdraw(name: str, source: str) -> Call[bool]:
    request = pb.WithdrawRequest(name=check_name(name), source=check_word("source", source))
    return Call(rpc.WITHDRAW, request, lambda response: response.removed)


def exited(view: View, status: int) -> Call[None]:
    request = pb.ReportExitRequest(
        name=view.name,
        incarnation=view.incarnation,
        failed=status not in (0, *_ASKED_TO_STOP),
        reason=_exit_reason(status),
    )
    return Call(rpc.REPORT_EXIT, request, lambda _: None)


def exited_unattached(name: str, launch_id: str, status: int) -> Call[None]:
    request = pb.ReportExitRequest(
        name=name,
        launch_id=launch_id,
        failed=status not in _ASKED_TO_STOP,
        reason=f"{_exit_reason(status)} before it attached",
    )
    return Call(rpc.REPORT_EXIT, request, lambda _: None)


def _exit_reason(status: int) -> str:
    return f"exited with status {status}" if status >= 0 else f"killed by signal {-status}"


def get(name: str, summary: bool, revision: int | None) -> Call[View]:
    if revision is not None:
        if not (type(revision) is int and 0 <= revision < 2**63):
            raise InvalidInput(f"a revision is a whole number, not {revision!r}")
        past = pb.GetPastRequest(name=check_name(name), revision=revision)
        return Call(_GET_PAST, past, lambda response: decode_view(response.view))
    request = pb.GetRequest(name=check_name(name), summary=summary)
    return Call(_GET, request, lambda response: decode_view(response.view))


def views(name: str, summary: bool) -> Call[list[View]]:
    request = pb.WatchRequest(name=check_prefix(name), summary=summary, once=True)
    return Call(WATCH, request, lambda sent: list(views_in(sent)))


def views_in(sent: Iterable[pb.WatchResponse]) -> Iterator[View]:
    return (decode_view(response.view) for response in sent if response.HasField("view"))


def declarations(name: str) -> Call[list[Declaration]]:
    request = pb.ListDeclarationsRequest(name=check_prefix(name))
    return Call(
        rpc.LIST_DECLARATIONS,
        request,
        lambda sent: [decode_declaration(r.declaration) for r in sent],
    )


def history(name: str) -> Call[list[DeclarationChange | PastEngine]]:
    def read(sent: list[pb.ListHistoryResponse]) -> list[DeclarationChange | PastEngine]:
        kinds = {"declaration_change": DeclarationChange, "past_engine": PastEngine}
        entries = [
            decoder(kinds[which], (message := getattr(each, which)).DESCRIPTOR)(message)
            for each in sent
            if (which := each.WhichOneof("entry"))
        ]
        return sorted(entries, key=lambda entry: (entry.revision, entry.name))

    return Call(rpc.LIST_HISTORY, pb.ListHistoryRequest(name=check_prefix(name)), read)
