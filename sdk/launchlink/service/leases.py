"""How long each live engine has been silent."""

from collections import OrderedDict
from itertools import takewhile


class Leases:
    """They run in ticks, not by the clock: a service that was frozen loses no engine for it."""

    def __init__(self) -> None:
        self._now = 0.0
        self._heard: OrderedDict[str, float] = OrderedDict()  # The longest silent first.
        self._called: set[str] = set()
        self._elsewhere: set[str] = set()

    def grant(self, name: str) -> None:
        self._heard[name] = self._now
        self._heard.move_to_end(name)

    def grant_all(self) -> None:
        self._heard = OrderedDict.fromkeys(self._heard, self._now)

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
        """In seconds. 0 where it is not this replica's to judge."""
        if name in self._elsewhere:
            return 0
        return self._now - self._heard.get(name, self._now)

    def tick(self, seconds: float, lease: float) -> list[str]:
        """The engines that have now been silent for over a lease."""
        self._now += seconds
        since = self._now - lease
        silent = list(takewhile(lambda name: self._heard[name] < since, self._heard))
        for name in self._elsewhere.intersection(silent):
            self.grant(name)
        return [name for name in silent if self.silence(name)]
