"""The errors that hand a client views."""

from __future__ import annotations

from collections.abc import Sequence

from launchlink.model.errors import LaunchlinkError, listed
from launchlink.model.view import View


class EngineEnded(LaunchlinkError):
    """The engine that was waited for failed, stopped or stayed lost, and no other will do."""

    def __init__(self, view: View, failures: int = 1) -> None:
        loop = f"{failures} boots have failed. The last: " if failures > 1 else ""
        how = "is lost" if view.phase == "lost" else view.phase
        super().__init__(f"{loop}{view.name} {how}" + (f": {view.reason}" if view.reason else ""))
        self.view = view
        self.reason = view.reason


class NeverReady(EngineEnded):
    """The engine that was waited for still runs, but says that it will not become ready."""

    def __init__(self, view: View) -> None:
        LaunchlinkError.__init__(self, f"{view.name} will not be ready: {view.not_ready_because}")
        self.view = view
        self.reason = view.not_ready_because


class NotTaken(LaunchlinkError):
    """The engine that was waited for runs without the launch's declaration."""

    def __init__(self, view: View, source: str) -> None:
        why = (
            "it only observes (LAUNCHLINK_MODE)"
            if view.mode == "observe"
            else "it was replaced or withdrawn first, or the engine was restored from a snapshot "
            "that took another"
        )
        super().__init__(f"{view.name} started without this declaration of {source}: {why}")
        self.view = view


class NotReady(LaunchlinkError, TimeoutError):
    """The time to wait ran out. `views` holds what was last seen under the name."""

    def __init__(self, name: str, timeout: float, views: Sequence[View]) -> None:
        seen = listed(
            [f"{v.name} is {v.phase}{f' ({v.reason})' * bool(v.reason)}" for v in views[:10]],
            len(views),
        )
        super().__init__(
            f"{name} is not ready after {timeout:g} s: {seen or 'no new engine attached'}"
        )
        self.name = name
        self.timeout = timeout
        self.views = tuple(views)
