"""Whose each stored byte is, and how many each owner may have.

There are two accounts, so that no engine displaces a declaration. Each has a part of the store's
capacity as its *room*, and a smaller part as each owner's *share*. An owner may have its share, but
never more than eight times what is still free. So the room never runs out, and once it gets tight,
only the largest owners notice.

A standing declaration and a live engine are *needed*. A write that would add to those beyond the
owner's limit is refused. Ended engines and the history are *spare*: they fill what is left of the
limit, and the owner's oldest are dropped to stay within it.

Records of releases that kept no owner count toward nothing, so a store over today's limits opens
whole. They leave as they grow old, or get an owner when a caller writes them again.
"""

from __future__ import annotations

import bisect
import itertools
from collections import Counter
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from launchlink.model.errors import OverQuota
from launchlink.service.state.history import Kind, Place
from launchlink.service.state.records import Change
from launchlink.service.telemetry.metrics import Usage

CAPACITY = 1024  # MiB. That fits an etcd with default flags, and the chart's volume and memory.
_TIMES_FREE = 8
_DROP_AT_ONCE = 40  # Each takes up to three of the 128 steps of a transaction in etcd.


class _Held(NamedTuple):
    since: float | None
    """None if it is needed."""
    serial: int  # So that sorting never comes to compare keys.
    key: Hashable
    owner: str
    size: int


class Account:
    """A record counts as at least `least` bytes, which bounds how many there are."""

    def __init__(self, name: str, needed: str, share: int, room: int, least: int) -> None:
        self.name, self._needed_are = name, needed
        self._share, self._room, self._least = share, room, least
        self._held: dict[Hashable, _Held] = {}
        self._all: Counter[str] = Counter()
        self._needed: Counter[str] = Counter()
        self.total = self._total_needed = 0
        self._spare: dict[str, list[_Held]] = {}  # Oldest first.
        self._serials = itertools.count()

    def put(self, key: Hashable, owner: str, size: int, since: float | None) -> None:
        """`since` is None for a record that is needed."""
        self.remove(key)
        if owner:
            held = _Held(since, next(self._serials), key, owner, max(size, self._least))
            self._held[key] = held
            self._count(held, held.size)
            if since is not None:
                bisect.insort(self._spare.setdefault(owner, []), held)

    def remove(self, key: Hashable) -> None:
        if held := self._held.pop(key, None):
            self._count(held, -held.size)
            if held.since is not None:
                spare = self._spare[held.owner]
                del spare[bisect.bisect_left(spare, held)]
                if not spare:
                    del self._spare[held.owner]

    def check(self, key: Hashable, owner: str, size: int) -> None:
        """Refuses a needed record that has no room. One that does not grow always has."""
        held, added = self._held.get(key), max(size, self._least)
        if held and held.since is None and held.owner == owner:
            added -= held.size
        limit = self._limit(self._total_needed + added)
        if owner and added > 0 and self._needed[owner] + added > limit:
            keeps = f"{owner} keeps {_mib(self._needed[owner])} of {self._needed_are}"
            raise OverQuota(
                f"{keeps}, and {_mib(added)} more would pass its share of {_mib(self._share)}. "
                "Remove some, or raise the service's --capacity"
                if limit == self._share
                else f"{keeps}, and gets no more since all owners together nearly fill the "
                "store. The service's log names the large ones; or raise its --capacity"
            )

    def surplus(self) -> Iterator[tuple[str, Hashable]]:
        """The owner and the key of each record to drop, of the largest owner that has any spare."""
        if self._spare and self.total > self._limit(self.total):
            owner, dropped = max(self._spare, key=self._all.__getitem__), 0
            for held in self._spare[owner]:
                if self._all[owner] - dropped <= self._limit(self.total - dropped):
                    return
                yield owner, held.key
                dropped += held.size

    def large(self) -> dict[str, int]:
        """The owners that keep more than half of their share, with their bytes."""
        return {owner: size for owner, size in self._all.items() if size > self._share / 2}

    def usage(self) -> Usage:
        """Safe to call from another thread."""
        largest = max(list(self._all.values()), default=0)
        return Usage(self.name, self.total, self._room, largest, self._share)

    def _limit(self, total: int) -> int:
        return min(self._share, _TIMES_FREE * (self._room - total))

    def _count(self, held: _Held, size: int) -> None:
        self.total += size
        _add(self._all, held.owner, size)
        if held.since is None:
            self._total_needed += size
            _add(self._needed, held.owner, size)


def _mib(size: int) -> str:
    return f"{size / 2**20:.2f} MiB"


def _add(sizes: Counter[str], owner: str, size: int) -> None:
    sizes[owner] += size
    if not sizes[owner]:
        del sizes[owner]


class Shares:
    """Two owners' engines and nearly three owners' declarations can fill their shares."""

    def __init__(self, capacity: int) -> None:
        part = (capacity << 20) // 16
        self.engines = Account("engines", "live engines", 6 * part, 13 * part, least=16 << 10)
        self.declarations = Account("declarations", "declarations", part, 3 * part, least=2 << 10)
        self.accounts = self.engines, self.declarations

    @property
    def used(self) -> int:
        return sum(account.total for account in self.accounts)

    def apply(self, change: Change) -> None:
        for key, declared in change.declarations.items():
            if declared:
                self.declarations.put(key, declared.owner, declared.size, None)
            else:
                self.declarations.remove(key)
        for name, engine in change.engines.items():
            if engine:
                since = None if engine.phase.live else engine.changed_at
                self.engines.put(name, engine.owner, engine.size, since)
            else:
                self.engines.remove(name)
        for place, past in change.history.items():
            account = self.engines if place.kind is Kind.ENGINES else self.declarations
            if past:
                account.put(place, past.owner, past.size, past.at)
            else:
                account.remove(place)

    def surplus(self, revision: int) -> tuple[str, str, Change] | None:
        """An account, an owner that is over its limit there, and a change that drops its oldest."""
        for account in self.accounts:
            if dropped := list(itertools.islice(account.surplus(), _DROP_AT_ONCE)):
                names = [key for _, key in dropped if isinstance(key, str)]
                return (
                    account.name,
                    dropped[0][0],
                    Change(
                        revision + 1 if names else revision,
                        engines=dict.fromkeys(names),
                        fields=dict.fromkeys(names, b""),
                        history=dict.fromkeys(key for _, key in dropped if isinstance(key, Place)),
                    ),
                )
        return None
