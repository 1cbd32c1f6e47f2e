"""A launch: the variables for its engine, and which views count as that engine's."""

from __future__ import annotations

import secrets
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from launchlink.client.calls import Call, exited, exited_unattached
from launchlink.model.client_errors import NotTaken
from launchlink.model.declarations import DECLARATION, Declaration
from launchlink.model.errors import NameInUse
from launchlink.model.phases import Phase
from launchlink.model.precedence import Conflict, clashes, has_taken, seal
from launchlink.model.resolution import unanswered
from launchlink.model.restart import ask_alike, with_declared
from launchlink.model.view import View
from launchlink.support.installed import launch_variables
from launchlink.wire.declarations import declaration_to_text
from launchlink.wire.v1 import service_pb2 as pb


def new_launch_id() -> str:
    return secrets.token_hex(8)


def environment(declaration: Declaration, address: str, launch_id: str) -> dict[str, str]:
    """The variables that every launch gives its engine."""
    return {
        **launch_variables(declaration),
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
    final: bool = False
    """Nothing that the process started can attach any more."""
    interrupts: set[Callable[[], object]] = field(default_factory=set)

    def record(self, request: pb.ReportExitRequest, launch_id: str) -> None:
        phase = Phase.FAILED if request.failed else Phase.STOPPED
        self.view = View(name=request.name, launch_id=launch_id, phase=phase, reason=request.reason)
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
        """The name at which it was declared."""
        return self.declaration.name

    @property
    def env(self) -> dict[str, str]:
        """What to add to the engine's environment. It holds no credentials."""
        expected = {"LAUNCHLINK_EXPECT": self.declaration.source}
        return environment(self.declaration, self.address, self.id) | expected

    def _exits(self, views: Iterable[View], status: int) -> list[Call[None]]:
        """The calls that say that its process is gone, given the views at and below its name."""
        if ours := [view for view in views if view.launch_id == self.id]:
            return [exited(view, status) for view in ours if view.name == self.name]
        call = exited_unattached(self.name, self.id, status)
        self.unattached.record(call.request, self.id)
        return [call]

    def counts(self, view: View) -> bool:
        """Whether this engine attached after the declaration, or runs with its values."""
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
        # A narrower declaration may have given it the same values already.
        by_value = ask_alike(
            view.declarations, with_declared(view.name, view.declarations, self.declaration)
        )
        return later or (by_value and view.phase.live)


@dataclass(frozen=True)
class Handed(Accepted):
    """A declaration that travels with one process. The service never holds it, so none is left."""

    _attached: threading.Event = field(default_factory=threading.Event, repr=False, compare=False)

    def check(self, standing: Sequence[Declaration], views: Iterable[View]) -> None:
        """Raises NameInUse or Conflict. The engine would too, but only after it has started."""
        if any(v.name == self.name and _holds_name(v) for v in views):
            raise NameInUse(self.name)
        ours = self.name, self.declaration.source
        others = [
            # Ours does not replace one of the same source and name, so it must agree with that too.
            replace(d, source=f"{d.source} (standing)") if (d.name, d.source) == ours else d
            for d in seal(self.name, standing)
        ]
        if found := clashes(self.declaration, others):
            raise Conflict(self.name, found)

    def variables(self, template: str, inherited: Mapping[str, str]) -> dict[str, str]:
        """The process's whole environment. A restored copy fills in the name's template anew."""
        handed = "" if self.declaration.empty else declaration_to_text(self.declaration)
        expected = set(inherited.get("LAUNCHLINK_EXPECT", "").replace(",", " ").split())
        expected = expected | {DECLARATION} if handed else expected - {DECLARATION}
        return {
            **inherited,
            **environment(self.declaration, self.address, self.id),
            "LAUNCHLINK_ENGINE": template,
            "LAUNCHLINK_EXPECT": ",".join(sorted(expected)),
            DECLARATION: handed,
        }

    @property
    def has_attached(self) -> bool:
        """As far as it has seen. By the end, another engine may have its name."""
        return self._attached.is_set()

    def owns(self, view: View) -> bool:
        if (ours := view.launch_id == self.id) and view.kind:
            self._attached.set()
        return ours

    def was_dropped(self, view: View) -> bool:
        """Whether its engine has reported, and has no receipts for the declaration."""
        return bool(view.host and unanswered([self.declaration], view.receipts))

    def counts(self, view: View) -> bool:
        if (ours := self.owns(view)) and view.phase is Phase.READY:
            ignored = view.mode == "observe" and not self.declaration.empty
            if ignored or self.was_dropped(view):
                raise NotTaken(view, self.declaration.source)
        return ours

    def _exits(self, views: Iterable[View], status: int) -> list[Call[None]]:
        ours = list(filter(self.owns, views))
        if not any(view.name == self.name for view in ours):
            self.ended(status)
        unattached = [] if self.has_attached else [exited_unattached(self.name, self.id, status)]
        return [*(exited(view, status) for view in ours), *unattached]

    def ended(self, status: int) -> None:
        """Ends the waits for it in this process, whether or not the service can be told."""
        view = View(name=self.name)
        call = (
            exited(view, status) if self.has_attached else exited_unattached(self.name, "", status)
        )
        self.unattached.final = True
        self.unattached.record(call.request, self.id)


def _holds_name(view: View) -> bool:
    return view.phase.live and view.mode == "enforce" and not view.detached
