"""Credentials that follow their files."""

from __future__ import annotations

from collections.abc import Callable
from typing import Generic, TypeVar

from launchlink.model.errors import InvalidInput, LaunchlinkError
from launchlink.service.telemetry.log import note

T = TypeVar("T")


class Rotating(Generic[T]):
    """Takes a new value once two readings agree, so a file that is half written ends no watch."""

    def __init__(self, what: str, read: Callable[[], T]) -> None:
        self._what = what
        self._read = read
        self._last = self._try()
        if isinstance(self._last, str):
            raise InvalidInput(self._last)
        self.value: T = self._last
        self.fault: str | None = None
        """Why the files cannot be used. The last good value stays in force."""

    def refresh(self) -> bool:
        """Whether there is a new value."""
        previous, self._last = self._last, self._try()
        if self._last != previous:
            return False
        if isinstance(self._last, str):
            if self._last != self.fault:
                note("not-reloaded", what=self._what, cause=self._last)
            self.fault = self._last
        elif self.fault or self._last != self.value:
            self.value, self.fault = self._last, None
            note("reloaded", what=self._what)
            return True
        return False

    def _try(self) -> T | str:
        try:
            return self._read()
        except LaunchlinkError as error:
            return str(error)
