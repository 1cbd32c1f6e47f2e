"""Reading facts off an engine's objects, which may change with any release."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from launchlink.model.notices import Notice, NoticeCode
from launchlink.model.values import Opaque, Value, to_value
from launchlink.runtime.errors import reason_for

T = TypeVar("T")

UNCONFIRMED = Opaque("unconfirmed")
"""Stands for a field whose value could not be read. A requirement on that field is lost."""


class Reading:
    """If a read fails, only that fact is missing, and a notice says so."""

    def __init__(self) -> None:
        self.notices: list[Notice] = []

    def fact(
        self, what: str, read: Callable[[], T], code: NoticeCode = NoticeCode.FACT_MISSING
    ) -> T | None:
        """What `read` gives, or None."""
        try:
            return read()
        except Exception as error:
            self.notices.append(Notice(f"no {what}: {reason_for(error)}", code))
            return None

    def field(self, key: str, read: Callable[[], object]) -> Value:
        """What `read` gives, or UNCONFIRMED."""
        found = self.fact(f"value for {key}", lambda: [to_value(read())])
        return found[0] if found else UNCONFIRMED
