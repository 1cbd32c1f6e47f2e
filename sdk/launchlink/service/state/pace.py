"""How fast leases run: twenty times slower while the service has not rested in the last 0.2 s.

gRPC does not say how many calls wait to be taken, and a silent engine's may be among them. But once
the service has had next to nothing to do for a moment, none waits. So it takes short naps, and has
rested after a few in a row during which it hardly worked, and from which its host woke it in time.
"""

import asyncio
import time

_RESTED_FOR = 0.2
# Leases never stand still, or a flood of calls would keep dead engines alive.
_SLOW = 1 / 20
_NAP, _IN_A_ROW = 0.01, 5


class Pace:
    def __init__(self) -> None:
        self._rested_at = 0.0

    @property
    def speed(self) -> float:
        return 1.0 if time.monotonic() < self._rested_at + _RESTED_FOR else _SLOW

    async def keep_napping(self) -> None:
        in_a_row = 0
        while True:
            in_a_row = in_a_row + 1 if await _nap_undisturbed() else 0
            if in_a_row >= _IN_A_ROW:
                self._rested_at = time.monotonic()
                await asyncio.sleep(_RESTED_FOR / 2)


async def _nap_undisturbed() -> bool:
    start, worked = time.monotonic(), time.thread_time()
    await asyncio.sleep(_NAP)
    return time.thread_time() - worked < _NAP / 10 and time.monotonic() - start < 2 * _NAP
