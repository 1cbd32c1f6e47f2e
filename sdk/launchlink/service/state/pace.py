"""How fast leases run: twenty times slower while the service has not rested in the last 0.2 s.

gRPC does not say how many calls wait to be taken, and a silent engine's may be among them. But if
the service keeps running out of work, none waits. So it takes short naps. It has rested after 50 ms
in which its host woke it in time, and of which every 10 ms had a nap with no work in it.
"""

import asyncio
import time

_RESTED_FOR = 0.2
# Leases never stand still, or a flood of calls would keep dead engines alive.
_SLOW = 1 / 20
_NAP, _NAPS_IN_A_ROUND, _ROUNDS = 0.002, 5, 5
_NO_WORK = 0.00015  # Seconds of CPU. The nap itself takes some.
_LONGEST_ROUND = 0.025


class Pace:
    def __init__(self) -> None:
        self._rested_at = 0.0

    @property
    def speed(self) -> float:
        return 1.0 if time.monotonic() < self._rested_at + _RESTED_FOR else _SLOW

    async def keep_napping(self) -> None:
        in_a_row = 0
        while True:
            in_a_row = in_a_row + 1 if await _runs_out_of_work() else 0
            if in_a_row >= _ROUNDS:
                self._rested_at = time.monotonic()
                await asyncio.sleep(_RESTED_FOR / 2)


async def _runs_out_of_work() -> bool:
    start = time.monotonic()
    least = min([await _work_during_a_nap() for _ in range(_NAPS_IN_A_ROUND)])
    return least < _NO_WORK and time.monotonic() - start < _LONGEST_ROUND


async def _work_during_a_nap() -> float:
    before = time.thread_time()
    await asyncio.sleep(_NAP)
    return time.thread_time() - before
