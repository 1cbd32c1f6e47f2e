"""The errors that hand a client views."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from launchlink.model.errors import LaunchlinkError, listed
from launchlink.model.view import View


class EngineEnded(LaunchlinkError):
    """The engine that was waited for failed, stopped or stayed lost, and no other will do."""

    status: int | None = None
    """Of its process, if `start` started that and it has ended. Negative for a signal."""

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
    """The time to wait ran out."""

    def __init__(
        self, name: str, timeout: float, views: Sequence[View], missing: Mapping[str, str]
    ) -> None:
        ready = sum(view.name not in missing for view in views)
        others = listed([f"{who} {why}" for who, why in missing.items()][:10], len(missing), "; ")
        parts = [f"{ready} ready"] if ready else []
        if not views:
            parts.append("no new engine attached")
        if others:
            parts.append(others)
        super().__init__(f"{name} is not ready after {timeout:g} s: {'; '.join(parts)}")
        self.name = name
        self.timeout = timeout
        self.views = tuple(views)
        """The summaries of the engines that the wait was for."""
        self.missing = dict(missing)
        """Why each engine under the name that did not count as ready did not."""
