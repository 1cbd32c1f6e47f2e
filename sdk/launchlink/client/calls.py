"""Each call that ends by itself: its request, and how to read the answer."""

from __future__ import annotations

import secrets
import signal
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Generic, TypeVar

from launchlink.extensions import modules_named
from launchlink.model.client_errors import NotTaken
from launchlink.model.declarations import Declaration, Fields
from launchlink.model.errors import InvalidInput, LaunchlinkError, Unreachable
from launchlink.model.features import Feature
from launchlink.model.names import check_name, check_prefix, check_word
from launchlink.model.phases import Phase
from launchlink.model.precedence import has_taken
from launchlink.model.view import View
from launchlink.wire import rpc
from launchlink.wire.declarations import decode_declaration, encode_declaration
from launchlink.wire.v1 import service_pb2 as pb
from launchlink.wire.views import decode_view

T = TypeVar("T")

TIMEOUT = 10.0
_ASKED_TO_STOP = (-signal.SIGTERM, -signal.SIGINT)
BASIS = pb.GetRevisionRequest()
CLOSED = "the client is closed"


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

    def explained(self, error: LaunchlinkError) -> LaunchlinkError:
        """The error with which to give up."""
        if isinstance(error, Unreachable) and self.needs_basis and self.request.HasField("basis"):
            return Unreachable(error.address, error.cause, sent=True)
        return error


def check_timeout(seconds: float) -> float:
    if not (isinstance(seconds, int | float) and seconds >= 0):
        raise InvalidInput(f"timeout must be a number of seconds, not {seconds!r}")
    return seconds


def new_launch_id() -> str:
    return secrets.token_hex(8)


def environment(declaration: Declaration, address: str, launch_id: str) -> dict[str, str]:
    """The variables that every launch gives its engine."""
    adapters = modules_named("launching").values()
    return {
        **{k: v for adapter in adapters for k, v in adapter.environment(declaration).items()},
        "LAUNCHLINK_ADDRESS": address,
        "LAUNCHLINK_ENGINE": declaration.name,
        "LAUNCHLINK_LAUNCH": launch_id,
    }


@dataclass
class EarlyExit:
    """How a launch's process ended, if it did so before it attached.

    The service cannot show that while another engine holds the name, so waits also look here.
    """

    view: View | None = None
    interrupts: set[Callable[[], object]] = field(default_factory=set)

    def record(self, request: pb.ReportExitRequest) -> None:
        phase = Phase.FAILED if request.failed else Phase.STOPPED
        self.view = View(
            name=request.name, launch_id=request.launch_id, phase=phase, reason=request.reason
        )
        for interrupt in self.interrupts.copy():
            interrupt()


@dataclass(frozen=True)
class Accepted:
    """A declaration that the service has stored."""

    declaration: Declaration
    address: str
    epoch: str
    revision: int
    id: str = field(default_factory=new_launch_id)
    unattached: EarlyExit = field(default_factory=EarlyExit, repr=False, compare=False)

    @property
    def name(self) -> str:
        return self.declaration.name

    @property
    def env(self) -> dict[str, str]:
        """What to add to the engine's environment. It holds no credentials."""
        expected = {"LAUNCHLINK_EXPECT": self.declaration.source}
        return environment(self.declaration, self.address, self.id) | expected

    def exits(self, views: Iterable[View], status: int) -> list[Call[None]]:
        """The calls that say that its process is gone, given the views at and below its name."""
        if ours := [view for view in views if view.launch_id == self.id]:
            return [exited(view, status) for view in ours if view.name == self.name]
        call = exited_unattached(self.name, self.id, status)
        self.unattached.record(call.request)
        return [call]

    def counts(self, view: View) -> bool:
        """Whether this incarnation is today's: it attached later, or runs with the declaration."""
        taken = has_taken(view.declarations, self.declaration)
        later, ours = view.attached_revision > self.revision, view.launch_id == self.id
        if view.mode == "observe" and not self.declaration.empty:  # It takes no declaration.
            if ours and view.phase is Phase.READY:
                raise NotTaken(view, self.declaration.source)
            return ours
        # In another epoch, an older engine may have attached again, and a newer one may have a
        # lower revision.
        if view.epoch != self.epoch and not ours:
            return taken and (later or view.phase.live)
        later |= ours and view.epoch != self.epoch
        # A restored engine may have taken the same under another name.
        alike = self.declaration in [replace(d, name=self.name) for d in view.declarations]
        if later and view.phase is Phase.READY and not (alike or self.declaration.empty):
            raise NotTaken(view, self.declaration.source)
        return later or (taken and view.phase.live)


def declare(
    address: str, name: str, source: str, wants: Iterable[Feature | Fields], next_start: bool
) -> Call[Accepted]:
    declaration = Declaration.of(name, source, wants)
    request = pb.DeclareRequest(declaration=encode_declaration(declaration), next_start=next_start)
    return Call(rpc.DECLARE, request, lambda r: Accepted(declaration, address, r.epoch, r.revision))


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


def get(name: str, summary: bool) -> Call[View]:
    request = pb.GetRequest(name=check_name(name), summary=summary)
    return Call(rpc.GET, request, lambda response: decode_view(response.view))


def views(name: str, summary: bool) -> Call[list[View]]:
    request = pb.WatchRequest(name=check_prefix(name), summary=summary, once=True)
    return Call(
        rpc.WATCH, request, lambda sent: [decode_view(r.view) for r in sent if r.HasField("view")]
    )


def declarations(name: str) -> Call[list[Declaration]]:
    request = pb.ListDeclarationsRequest(name=check_prefix(name))
    return Call(
        rpc.LIST_DECLARATIONS,
        request,
        lambda sent: [decode_declaration(r.declaration) for r in sent],
    )
