"""Each call that ends by itself: its request, and how to read the answer."""

from __future__ import annotations

import os
import secrets
import signal
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Generic, TypeVar

from launchlink.model.declarations import Declaration, Fields
from launchlink.model.errors import NotTaken
from launchlink.model.features import Feature, ForwardPassMetrics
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
_METRICS_PORT = "DYN_FORWARDPASS_METRIC_PORT"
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


@dataclass(frozen=True)
class Accepted:
    """A declaration that the service has stored."""

    declaration: Declaration
    address: str
    epoch: str
    revision: int
    id: str = field(default_factory=lambda: secrets.token_hex(8))

    @property
    def name(self) -> str:
        return self.declaration.name

    @property
    def env(self) -> dict[str, str]:
        """What to add to the engine's environment. It holds no credentials."""
        # Dynamo reads its switch before any plugin loads. Other launchers ignore it.
        metrics = any(isinstance(f, ForwardPassMetrics) for f in self.declaration.features)
        return {
            **({_METRICS_PORT: os.environ.get(_METRICS_PORT) or "20380"} if metrics else {}),
            "LAUNCHLINK_ADDRESS": self.address,
            "LAUNCHLINK_ENGINE": self.name,
            "LAUNCHLINK_EXPECT": self.declaration.source,
            "LAUNCHLINK_LAUNCH": self.id,
        }

    def counts(self, view: View) -> bool:
        """Whether this incarnation is today's: it attached later, or runs with the declaration."""
        taken = has_taken(view.declarations, self.declaration)
        if view.epoch != self.epoch:  # The store was lost since, and revisions say nothing.
            return taken
        later = view.attached_revision > self.revision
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
        failed=status not in (0, -signal.SIGTERM, -signal.SIGINT),
        reason=f"exited with status {status}" if status >= 0 else f"killed by signal {-status}",
    )
    return Call(rpc.REPORT_EXIT, request, lambda _: None)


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
