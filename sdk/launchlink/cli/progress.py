"""Shows an engine's phases while a command waits for it."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable
from datetime import datetime, timezone

from typing_extensions import Self

from launchlink.cli import render
from launchlink.cli.output import say
from launchlink.client import Client
from launchlink.model.errors import LaunchlinkError
from launchlink.model.resolution import Outcome, Receipt
from launchlink.model.view import View
from launchlink.support.installed import supported

# An engine attaches once it is imported, which on a busy host or a network disk takes minutes.
_HINT_AFTER = 300.0


def what_to_check(name: str, address: str) -> str:
    variables = " or ".join(filter(None, (each.plugins_variable for each in supported().values())))
    return (
        "Check that launchlink is installed in the engine's own Python environment; that "
        f"LAUNCHLINK_ENGINE={name} and LAUNCHLINK_ADDRESS={address} reach its process; and that "
        f"{variables}, if set, includes launchlink"
    )


class Progress:
    """Prints on stderr, from threads of its own, inside `with`."""

    def __init__(self, address: str, name: str, wanted: Callable[[View], bool]) -> None:
        self._client = Client(address)
        self._name = name
        self._wanted = wanted
        self._began = datetime.now(timezone.utc)
        self._said: dict[tuple[str, object], str] = {}
        hint = (
            f"no engine has attached as {name} yet. That is fine if it is still starting. If it "
            f"serves already, it does so without launchlink. {what_to_check(name, address)}"
        )
        self._hint = threading.Timer(_HINT_AFTER, say, [hint])
        self._thread = threading.Thread(target=self._follow, daemon=True)

    def __enter__(self) -> Self:
        say(f"{self._name}: waiting for the engine")
        self._hint.daemon = True
        self._hint.start()
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._hint.cancel()
        self._client.close()
        self._thread.join()

    def show(self, view: View) -> None:
        """Says only what is new."""
        if not self._wanted(view):
            return
        if view.phase.live:
            self._hint.cancel()
        elif view.name != self._name and (view.incarnation, "phase") not in self._said:
            return  # A fleet may have thousands that ended long ago.
        phase = render.one_line(view)
        if view.phase.ended and view.updated_at and view.updated_at < self._began:
            phase = f"before this wait, {phase}"
        lines: dict[object, str] = {"phase": phase}
        if not view.phase.ended:  # Else the reason says what matters.
            lines |= {
                _key(r): f"  {r}{render.declared_at(r, view)}"
                for r in view.receipts
                if r.outcome is not Outcome.PENDING
            }
            lines |= {notice: f"  {notice}" for notice in view.notices}
        for key, line in lines.items():
            if self._said.get((view.incarnation, key)) != line:
                self._said[view.incarnation, key] = line
                say(line)

    def _follow(self) -> None:
        with contextlib.suppress(LaunchlinkError):  # The command meets it too, and says so.
            for view in self._client.watch(self._name, summary=True):
                self.show(view)


def _key(receipt: Receipt) -> object:
    return receipt.source, receipt.name, receipt.feature, receipt.field
