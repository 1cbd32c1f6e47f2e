"""How long each live engine has been silent."""

from collections import OrderedDict
from itertools import takewhile

TICKS_IN_A_LEASE = 20


class Leases:
    """They run in ticks, not by the clock: a service that was frozen loses no engine for it."""

    def __init__(self) -> None:
        self._tick = 0
        self._heard: OrderedDict[str, int] = OrderedDict()  # The longest silent first.
        self._called: set[str] = set()
        self._elsewhere: set[str] = set()

    def grant(self, name: str) -> None:
        self._heard[name] = self._tick
        self._heard.move_to_end(name)

    def grant_all(self) -> None:
        self._heard = OrderedDict.fromkeys(self._heard, self._tick)

    def drop(self, name: str) -> None:
        self._heard.pop(name, None)

    def renew(self, name: str) -> None:
        """The engine called this replica."""
        if name in self._heard:
            self.grant(name)
            self._called.add(name)

    def hand_over(self, name: str, elsewhere: bool) -> None:
        """Another replica keeps this lease from now on, or no longer does."""
        if elsewhere:
            self._elsewhere.add(name)
        elif name in self._elsewhere:
            self._elsewhere.remove(name)
            if name in self._heard:
                self.grant(name)

    def callers(self) -> set[str]:
        """The engines that called this replica since this was last asked."""
        called, self._called = self._called, set()
        return called

    def silence(self, name: str) -> float:
        """In leases. 0 where it is not this replica's to judge."""
        if name in self._elsewhere:
            return 0
        return (self._tick - self._heard.get(name, self._tick)) / TICKS_IN_A_LEASE

    def tick(self) -> list[str]:
        """The engines that have now been silent for over a lease."""
        self._tick += 1
        since = self._tick - TICKS_IN_A_LEASE
        silent = list(takewhile(lambda name: self._heard[name] < since, self._heard))
        for name in self._elsewhere.intersection(silent):
            self.grant(name)
        return [name for name in silent if self.silence(name)]
