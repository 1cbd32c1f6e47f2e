"""Where a boot reports."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from launchlink.model.declarations import Declaration
from launchlink.model.resolution import Resolution
from launchlink.model.state import State

OnDeclarations = Callable[[tuple[Declaration, ...]], None]


class Reporter:
    """This one reports nowhere: for a plan, or where launchlink is not enabled."""

    def attach(self) -> tuple[Declaration, ...]:
        """The declarations that the engine must take. It may wait for them, and raise."""
        return ()

    def inherit(self, declarations: Iterable[Declaration]) -> None:
        """In place of `attach`, for a restored engine."""

    def start(self) -> None:
        """From here on, nothing that it meets can harm the engine. It may follow a `close`."""

    def await_session(self) -> None:
        """Waits a moment until the engine counts as alive whatever its threads do."""

    def report(self, state: State, resolution: Resolution) -> None:
        """Returns at once."""

    def flush(self, timeout: float) -> bool:
        """Whether the latest report has arrived, after waiting for that."""
        return True

    def close(self) -> None:
        """Gives the last report a moment to arrive, and hangs up."""
