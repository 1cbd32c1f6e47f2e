"""What launchlink raises. Each error carries its facts as attributes.

The whole model imports this, so errors that are made of its classes are in `client_errors`.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any


class LaunchlinkError(Exception):
    def __reduce__(self) -> tuple[Any, ...]:
        # The default calls __init__ with the message, which subclasses do not take.
        return _rebuild, (type(self), self.args), vars(self)


def _rebuild(kind: type[LaunchlinkError], args: tuple[Any, ...]) -> LaunchlinkError:
    error = kind.__new__(kind)
    error.args = args
    return error


class InvalidInput(LaunchlinkError, ValueError):
    """A malformed name, value, address or message. Nothing was written."""


class OverQuota(InvalidInput):
    """Too large for what is left of the caller's share of the store. Nothing was written."""


class CannotHash(LaunchlinkError):
    """The view lacks something that decides the hashes of this prompt."""


class Unreachable(LaunchlinkError):
    """No answer in time. A write may have happened, and is safe to repeat."""

    def __init__(self, address: str, cause: str, *, sent: bool = False) -> None:
        also = "" if address.startswith("unix:") else " and the LAUNCHLINK_TLS_* settings"
        super().__init__(
            f"the service at {address} did not confirm the change: {cause}. It may have been "
            "stored, and is safe to repeat"
            if sent
            else f"no launchlink service answers at {address}: {cause}. "
            f"Start one with `launchlink serve`, or check LAUNCHLINK_ADDRESS{also}"
        )
        self.address = address
        self.cause = cause


class ServiceError(LaunchlinkError):
    """The service cannot start, cannot write, or answered outside the protocol."""


class Unavailable(ServiceError):
    """This replica cannot answer now. Clients try again, at another if they know one."""


class Overloaded(LaunchlinkError):
    """This caller has too many watches or requests under way."""


class AccessDenied(LaunchlinkError):
    """The token's role or names do not allow this call."""


class Unauthenticated(AccessDenied):
    """Credentials are missing, unreadable, unknown or revoked."""


class NotFound(LaunchlinkError):
    """No engine of this name has attached or, for NAME@REVISION, no such view is kept."""

    def __init__(self, name: str) -> None:
        super().__init__(
            f"no view {name} is kept. `launchlink history` shows those that are"
            if "@" in name
            else f"no engine named {name} has attached, or it ended and was dropped. "
            "`launchlink list` shows those that are kept"
        )
        self.name = name


class NoSuchField(LaunchlinkError, KeyError):
    """A view has no value for this field, or none yet."""

    def __str__(self) -> str:
        return str(self.args[0])


class TooLate(LaunchlinkError):
    """Live engines have started with other declarations."""

    def __init__(self, name: str, engines: Sequence[str], total: int = 0) -> None:
        self.name = name
        self.engines = tuple(engines)
        self.total = total or len(engines)
        super().__init__(
            f"too late to declare at {name}: {listed(engines[:10], self.total)} already started. "
            "Pass next_start=True (--next-start) to declare for the next start"
        )


class Rejected(LaunchlinkError):
    """Every engine that is known at or below the name would reject part of the declaration."""

    def __init__(self, name: str, reasons: Mapping[str, str], total: int = 0) -> None:
        self.name = name
        self.reasons = dict(reasons)
        """The engines' reason, by field or feature."""
        self.total = total or len(reasons)
        each = listed([f"{key} ({why})" for key, why in reasons.items()], self.total)
        super().__init__(
            f"the engines at {name} would reject {each}. If it is for an engine that has not run "
            "here yet, pass force=True (--force)"
        )


class NameInUse(LaunchlinkError):
    """Another live engine has this name."""

    def __init__(self, name: str) -> None:
        super().__init__(f"name in use: another engine holds {name}. Give each its own name")
        self.name = name


class SourcesMissing(LaunchlinkError):
    """Sources in LAUNCHLINK_EXPECT have no declaration that covers the engine's name."""

    def __init__(self, name: str, sources: Sequence[str]) -> None:
        super().__init__(
            f"{name} waited in vain for a declaration from {', '.join(sources)} "
            "(LAUNCHLINK_EXPECT). Declare at this name or above it, on the same service"
        )
        self.name = name
        self.sources = tuple(sources)


class Replaced(LaunchlinkError):
    """An incarnation reported under a name that it no longer holds."""

    def __init__(self, name: str) -> None:
        super().__init__(f"this incarnation no longer holds the name {name}")
        self.name = name


class BootRefused(LaunchlinkError):
    """Raised in an engine: a field was rejected, or a requirement was lost."""

    def __init__(self, receipts: Sequence[Any]) -> None:
        super().__init__("; ".join(map(str, receipts)))
        self.receipts = tuple(receipts)
        """Each is a `Receipt`."""


class Unsupported(LaunchlinkError):
    """Raised by an engine to reject a feature. The message becomes the receipt's reason."""


class WrongPhase(LaunchlinkError):
    """An engine did something that its phase does not allow."""


def listed(items: Sequence[object], total: int, separator: str = ", ") -> str:
    more = f" and {total - len(items)} more" if total > len(items) else ""
    return separator.join(map(str, items)) + more
