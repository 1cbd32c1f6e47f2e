"""The declaration that `start` hands to one process. The service never holds it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from launchlink.client.calls import Call, exited, exited_unattached
from launchlink.client.launches import ExitNotice, environment, is_ignored_by, new_launch_id
from launchlink.model.client_errors import NotTaken
from launchlink.model.declarations import DECLARATION, Declaration
from launchlink.model.errors import NameInUse
from launchlink.model.precedence import Conflict, clashes, seal
from launchlink.model.resolution import unanswered
from launchlink.model.view import View
from launchlink.wire.declarations import declaration_to_text


class OwnLaunch:
    """Only the engine that has its id counts."""

    def __init__(self, declaration: Declaration) -> None:
        self.declaration = declaration
        self.name = declaration.name
        self.id = new_launch_id()
        self.notice = ExitNotice()
        self.has_attached = False
        """As far as it has seen. By the end, another engine may have its name."""

    def check(self, standing: Sequence[Declaration], views: Iterable[View]) -> None:
        """Raises NameInUse or Conflict. The engine would too, but only after it has started."""
        if any(view.name == self.name and _holds_name(view) for view in views):
            raise NameInUse(self.name)
        ours = self.name, self.declaration.source
        others = [
            # Ours does not replace one of the same source and name, so it must agree with that too.
            replace(d, source=f"{d.source} (standing)") if (d.name, d.source) == ours else d
            for d in seal(self.name, standing)
        ]
        if found := clashes(self.declaration, others):
            raise Conflict(self.name, found)

    def variables(
        self, template: str, address: str, inherited: Mapping[str, str]
    ) -> dict[str, str]:
        """The process's whole environment. A restored copy fills in the name's template anew."""
        handed = "" if self.declaration.empty else declaration_to_text(self.declaration)
        expected = set(inherited.get("LAUNCHLINK_EXPECT", "").replace(",", " ").split())
        expected = expected | {DECLARATION} if handed else expected - {DECLARATION}
        return {
            **inherited,
            **environment(self.declaration, address, self.id),
            "LAUNCHLINK_ENGINE": template,
            "LAUNCHLINK_EXPECT": ",".join(sorted(expected)),
            DECLARATION: handed,
        }

    def saw(self, view: View) -> None:
        if self.counts(view) and view.kind:
            self.has_attached = True

    def counts(self, view: View) -> bool:
        return view.launch_id == self.id

    def was_dropped(self, view: View) -> bool:
        """Whether its engine has reported, and has no receipts for the declaration."""
        return bool(view.host and unanswered([self.declaration], view.receipts))

    def not_taken(self, view: View) -> NotTaken | None:
        if is_ignored_by(view, self.declaration) or self.was_dropped(view):
            return NotTaken(view, self.declaration.source)
        return None

    def exits(self, views: Iterable[View], status: int) -> list[Call[None]]:
        """The calls that say that its process is gone, given the views at and below its name."""
        ours = list(filter(self.counts, views))
        for view in ours:
            self.saw(view)
        if not any(view.name == self.name for view in ours):
            self.end_waits(status)
        unattached = [] if self.has_attached else [exited_unattached(self.name, self.id, status)]
        return [*(exited(view, status) for view in ours), *unattached]

    def end_waits(self, status: int) -> None:
        """Those in this process, whether or not the service can be told."""
        if self.has_attached:
            report = exited(View(name=self.name), status)
        else:
            report = exited_unattached(self.name, self.id, status)
        self.notice.give(report, self.id, final=True)


def _holds_name(view: View) -> bool:
    return view.phase.live and view.mode == "enforce" and not view.detached
