"""How a boot is stopped, and how an error becomes the reason in a view."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator

from launchlink.model.errors import LaunchlinkError

_STOPPED = "launchlink stopped the boot: "


class BootStopped(LaunchlinkError, SystemExit):
    """A program that builds an engine can catch it. Uncaught, it is one line and status 1."""

    def __init__(self, cause: object) -> None:
        SystemExit.__init__(self, f"{_STOPPED}{cause}")


class CannotHonour(LaunchlinkError):
    """Something is declared, and launchlink cannot apply or verify it in this engine."""

    def __init__(self, trouble: str) -> None:
        super().__init__(f"the declarations cannot be honoured, since {trouble}")


@contextlib.contextmanager
def in_one_line() -> Iterator[None]:
    try:
        yield
    except BootStopped:
        raise
    except LaunchlinkError as error:
        raise BootStopped(error) from error


@contextlib.contextmanager
def past_any_handler() -> Iterator[None]:
    """Engines log any Exception from loading a plugin or a module, and boot on."""
    try:
        yield
    except BootStopped as stop:
        raise SystemExit(str(stop)) from None


def reason_for(error: BaseException) -> str:
    if isinstance(error, LaunchlinkError):
        return str(error).removeprefix(_STOPPED)
    return f"{type(error).__name__}: {error}".removesuffix(": ")


def failure_in(error: BaseException | None) -> str:
    """Empty for the ways in which a program is asked to stop."""
    asyncio = sys.modules.get("asyncio")  # asyncio is not imported just for this check.
    cancelled = asyncio and isinstance(error, asyncio.CancelledError)
    exits = isinstance(error, KeyboardInterrupt) or (
        isinstance(error, SystemExit) and not error.code
    )
    return "" if error is None or cancelled or exits else reason_for(error)
