"""A launch: the variables for its engine, and which views count as that engine's."""

from __future__ import annotations

import contextlib
import secrets
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace

from launchlink.client.calls import Call, exited, exited_unattached
from launchlink.client.verdicts import Exit
from launchlink.model.client_errors import NotTaken
from launchlink.model.declarations import Declaration
from launchlink.model.phases import Phase
from launchlink.model.precedence import has_taken
from launchlink.model.restart import ask_alike, with_declared
from launchlink.model.view import View
from launchlink.support.installed import launch_variables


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


class ExitNotice:
    """Tells the waits in this process how a launch's process has ended.

    The service cannot show that while it is away, or while another engine holds the name.
    """

    def __init__(self) -> None:
        self._exit: Exit | None = None
        self._inboxes: list[Callable[[Exit], object]] = []

    def give(self, report: Call[None], launch_id: str, *, final: bool) -> None:
        """With what this call would tell the service."""
        request = report.request
        phase = Phase.FAILED if request.failed else Phase.STOPPED
        view = View(name=request.name, launch_id=launch_id, phase=phase, reason=request.reason)
        self._exit = Exit(view, final)
        for put in self._inboxes.copy():
            put(self._exit)

    @contextlib.contextmanager
    def sent_to(self, put: Callable[[Exit], object]) -> Iterator[None]:
        self._inboxes.append(put)
        try:
            if self._exit:
                put(self._exit)
            yield
        finally:
            self._inboxes.remove(put)


@dataclass(frozen=True)
class Accepted:
    """A declaration that the service has stored."""

    declaration: Declaration
    address: str
    epoch: str
    revision: int
    id: str = field(default_factory=new_launch_id)
    _notice: ExitNotice = field(default_factory=ExitNotice, repr=False, compare=False)

    @property
    def name(self) -> str:
        """The name at which it was declared."""
        return self.declaration.name

    @property
    def env(self) -> dict[str, str]:
        """What to add to the engine's environment. It holds no credentials."""
        expected = {"LAUNCHLINK_EXPECT": self.declaration.source}
        return environment(self.declaration, self.address, self.id) | expected

    def counts(self, view: View) -> bool:
        """Whether this engine attached after the declaration, or runs with its values."""
        ours = view.launch_id == self.id
        if is_ignored_by(view, self.declaration):
            return ours
        # In another epoch, an older engine may have attached again, and a newer one may have a
        # lower revision.
        if view.epoch != self.epoch and not ours:
            taken = has_taken(view.declarations, self.declaration)
            return taken and (view.attached_revision > self.revision or view.phase.live)
        if self._came_later(view):
            return True
        # A narrower declaration may have given it the same values already.
        declared = with_declared(view.name, view.declarations, self.declaration)
        return view.phase.live and ask_alike(view.declarations, declared)

    def not_taken(self, view: View) -> NotTaken | None:
        """The error for an engine that counts and is ready, if it lacks the declaration."""
        # A restored engine may have taken the same under another name.
        alike = self.declaration in [replace(d, name=self.name) for d in view.declarations]
        missed = self._came_later(view) and not (alike or self.declaration.empty)
        if missed or is_ignored_by(view, self.declaration):
            return NotTaken(view, self.declaration.source)
        return None

    def _came_later(self, view: View) -> bool:
        if view.epoch == self.epoch:
            return view.attached_revision > self.revision
        return view.launch_id == self.id

    def _exits(self, views: Iterable[View], status: int) -> list[Call[None]]:
        """The calls that say that its process is gone, given the views at and below its name."""
        if ours := [view for view in views if view.launch_id == self.id]:
            return [exited(view, status) for view in ours if view.name == self.name]
        call = exited_unattached(self.name, self.id, status)
        self._notice.give(call, self.id, final=False)
        return [call]


def is_ignored_by(view: View, declaration: Declaration) -> bool:
    """An engine that only observes takes no declaration."""
    return view.mode == "observe" and not declaration.empty
