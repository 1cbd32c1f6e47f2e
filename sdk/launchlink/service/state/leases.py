"""Which engines are known to be alive.

An engine is alive while it holds a session here, or while another replica says that it holds one
there. Otherwise it has a lease, which each of its calls renews. A session that breaks leaves a
short lease: the engine may have died, or only lost its connection.

An engine is *unheard* from when its session breaks, or the service starts, until it calls. Readers
are not told that it is alive meanwhile. It is *overdue* once its lease has run out.

Leases count the service's ticks, not the clock, so a service that was frozen loses no engine.
`pace.py` says how much a tick counts.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from launchlink.model.errors import LaunchlinkError
from launchlink.service.security.access import Grant

RECONNECT = 1.5
"""Seconds for an engine whose session broke."""
DETACHED = 24 * 3600.0
_LATE = 1.0  # An engine that comes back after this long had to wait for its turn.


class OpenSession(Protocol):
    grant: Grant

    def end(self, why: LaunchlinkError) -> None: ...


@dataclass(slots=True)
class _Lease:
    since: float
    cut: bool = False
    detached: bool = False


class Leases:
    def __init__(self, length: float, on_heard: Callable[[str], None]) -> None:
        self.length = length
        self.sessions: dict[str, OpenSession] = {}
        self.unheard: dict[str, float] = {}
        """Since when each is, in ticks at full speed."""
        self.callers: set[str] = set()
        """Engines that have called this replica, which has yet to tell the other replicas."""
        self.cut: set[str] = set()
        """Those whose session here has broken, likewise."""
        self.on_cut: Callable[[], None] = lambda: None
        self._on_heard = on_heard
        self._now = self._unslowed = self._last_late_return = 0.0
        self._live: dict[str, _Lease] = {}
        self._running: set[str] = set()  # Of those, the ones with no session, here or elsewhere.
        self._elsewhere: set[str] = set()

    def grant(self, name: str, *, new: bool, detached: bool) -> None:
        """The store has taken a report from this engine. If `new`, it has just attached."""
        lease = self._live.get(name)
        # Its last report may be stored after its session broke.
        if new or detached or not (lease and lease.cut):
            self._live[name] = _Lease(self._now, detached=detached)
            self._heard(name)

    def drop(self, name: str) -> None:
        self._live.pop(name, None)
        self._running.discard(name)
        self.unheard.pop(name, None)

    def start_over(self, live: dict[str, bool]) -> None:
        """The service was away. `live` tells of each live engine whether it is detached."""
        for name in list(self._live):
            self.drop(name)
        for name, detached in live.items():
            self._live[name] = _Lease(self._now, detached=detached)
            self._lose_sight(name)

    def renew(self, name: str) -> None:
        """The engine called this replica."""
        self.callers.add(name)
        self.cut.discard(name)
        if lease := self._live.get(name):
            lease.since, lease.cut = self._now, False
            self._heard(name)

    def open(self, name: str, session: OpenSession) -> None:
        self.sessions[name] = session
        self.renew(name)

    def close(self, name: str, session: OpenSession, *, cut: bool) -> None:
        if self.sessions.get(name) is not session:
            return
        del self.sessions[name]
        if lease := self._live.get(name):
            lease.since, lease.cut = self._now, cut
            self._lose_sight(name) if cut else self._heard(name)
            if name in self.unheard:
                self.cut.add(name)
                self.on_cut()

    def hand_over(self, name: str, *, ours: bool, elsewhere: bool) -> None:
        """Says which replica, if any, the store now names as the one that hears this engine."""
        if name in self.sessions and not ours:
            self.callers.add(name)
        was_elsewhere = name in self._elsewhere
        (self._elsewhere.add if elsewhere else self._elsewhere.discard)(name)
        if not (lease := self._live.get(name)):
            return
        if elsewhere:
            lease.cut = False
            self._heard(name)
        elif was_elsewhere and ours:
            self._lose_sight(name) if lease.cut else self._heard(name)
        elif was_elsewhere:
            lease.since, lease.cut = self._now, False
            self._lose_sight(name)

    def forget_replicas(self) -> None:
        self._elsewhere.clear()

    def tick(self, seconds: float, speed: float = 1.0) -> list[str]:
        """The engines that are overdue."""
        self._now += seconds * speed
        self._unslowed += seconds
        return [name for name in self._running if self.overdue(name)]

    def silence(self, name: str) -> float:
        """In seconds. 0 for an engine that holds a session."""
        return self._now - self._live[name].since if name in self._running else 0

    def awaited_in_vain(self, name: str) -> float:
        """Seconds at full speed in which neither this unheard engine nor a late one came back."""
        return self._unslowed - max(self.unheard[name], self._last_late_return)

    def overdue(self, name: str) -> float:
        """By how many seconds, or 0."""
        if not (lease := self._live.get(name)):
            return 0
        short = min(RECONNECT, self.length)
        allowed = DETACHED if lease.detached else short if lease.cut else self.length
        return max(0.0, self.silence(name) - allowed)

    def why_lost(self, name: str) -> str:
        if self._live[name].cut:
            return "it died, froze or was cut off, and did not come back"
        return "its lease ran out" if self.overdue(name) else "it has not been heard from again"

    def _heard(self, name: str) -> None:
        self._place(name)
        if name in self.unheard and self._unslowed - self.unheard.pop(name) > _LATE:
            self._last_late_return = self._unslowed
        self._on_heard(name)

    def _lose_sight(self, name: str) -> None:
        self._place(name)
        if name in self._running and not self._live[name].detached:
            self.unheard.setdefault(name, self._unslowed)

    def _place(self, name: str) -> None:
        held = name in self.sessions or name in self._elsewhere
        (self._running.discard if held else self._running.add)(name)
