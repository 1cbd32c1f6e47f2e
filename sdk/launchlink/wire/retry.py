"""How long to wait, and when to try a call again."""

import math
import random
import time

from launchlink.model.errors import InvalidInput, LaunchlinkError, Overloaded, Unreachable

_FIRST_PAUSE = 0.05
_LONGEST_PAUSE = 1.0
_FOR_EVER = 1e8  # Much beyond this, a deadline overflows in gRPC and in locks.
# Engines seed the global generator, and would all come back at the same moment.
_jitter = random.SystemRandom()


def check_seconds(seconds: float, what: str = "timeout") -> float:
    """A caller's time limit. One that no timer could hold becomes infinite."""
    if not (isinstance(seconds, int | float) and seconds >= 0):
        raise InvalidInput(f"{what} must be a number of seconds, not {seconds!r}")
    return math.inf if seconds > _FOR_EVER else seconds


def as_timeout(seconds: float | None) -> float | None:
    """For a lock, a queue, a future or asyncio, which take None for no limit."""
    if seconds is None or seconds > _FOR_EVER:
        return None
    return check_seconds(max(seconds, 0))


class Retry:
    def __init__(self, seconds: float | None) -> None:
        self._deadline = time.monotonic() + (math.inf if seconds is None else seconds)
        self._pause = _FIRST_PAUSE

    @property
    def timeout(self) -> float | None:
        """For the next attempt. Long enough to learn why it fails, even at the deadline."""
        return None if self._left > _FOR_EVER else max(self._left, 2 * _FIRST_PAUSE)

    @property
    def expired(self) -> bool:
        return self._left <= 0

    @property
    def _left(self) -> float:
        return self._deadline - time.monotonic()

    def pause(self) -> float:
        """Seconds to sleep before the next attempt."""
        pause, self._pause = self._pause, min(2 * self._pause, _LONGEST_PAUSE)
        return max(0.0, min(pause * _jitter.uniform(0.5, 1.0), self._left))

    def check(self, error: LaunchlinkError) -> None:
        """Raises the failed call's error, unless it is worth another attempt."""
        if self.expired or not isinstance(error, Unreachable | Overloaded):
            raise error from None
