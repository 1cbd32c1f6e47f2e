"""How much of its time an event loop has had to spare."""

import contextlib
import time
from pathlib import Path

# Between these shares of its time at work, it goes from keeping up to having a queue.
_AT_EASE, _FLAT_OUT = 0.3, 0.7
_LEAST = 0.05


class Strain:
    """gRPC does not say how many calls wait to be accepted, so this stands in for that."""

    def __init__(self) -> None:
        self._worked = _worked()

    def ease(self, elapsed: float) -> float:
        """1 if it has kept up since the last call, down to a twentieth if it was flat out."""
        before, self._worked = self._worked, _worked()
        share = (self._worked - before) / max(elapsed, 1e-6)
        return max(_LEAST, min(1.0, (_FLAT_OUT - share) / (_FLAT_OUT - _AT_EASE)))


def _worked() -> float:
    """Seconds that this thread has run, or on a busy host waited to run."""
    with contextlib.suppress(OSError):  # Not every sandbox has this file.
        return sum(map(int, Path("/proc/thread-self/schedstat").read_text().split()[:2])) / 1e9
    return time.thread_time()
