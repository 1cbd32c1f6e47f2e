"""How replicas know of each other, and of the engines that are connected to each.

Each replica has an etcd lease. Its own key is attached to that lease, and so is a key for each of
its engines, so they all vanish a moment after it dies. A replica that starts cannot yet tell which
keys belong to dead replicas. So it announces itself, and each running replica answers by writing
its own key again.
"""

from __future__ import annotations

import asyncio
import contextlib
import secrets
import time
from collections.abc import Collection

from launchlink.model.errors import ServiceError
from launchlink.service.state.leases import Leases
from launchlink.service.stores.etcd_keys import LEASES, REPLICAS
from launchlink.service.stores.etcd_peer import Found, Peer, Refused

# Seconds after a replica's death at which the others begin to count its engines' silence.
_TTL = 3
_RENEW_EVERY = 0.5
_POLL = 0.05
_ONE_BY_ONE = 20
_STARTING, _SERVING = b"starting", b"serving"


class Presence:
    def __init__(self, peer: Peer, leases: Leases) -> None:
        self._peer = peer
        self._leases = leases
        self._key = REPLICAS + secrets.token_hex(8)
        self._lease = 0
        self._renewed = 0.0
        self._taken = 0  # The revision of etcd's own up to which it knows the keys.
        self._asked = True  # Its own key must be written.
        self._claimed: set[str] = set()

    async def finds_others(self) -> bool:
        """Whether another replica serves. It returns once the keys of dead ones are gone."""
        await self._renew()
        asked = await self._peer.hang_on(self._lease, [self._key], _STARTING)
        deadline = time.monotonic() + 3 * _TTL  # One may keep its lease, and yet not answer.
        while True:
            found = (await self._peer.get_under(REPLICAS)).values()
            answered = [stored.mod_revision > asked for stored in found if stored.value == _SERVING]
            if all(answered) or time.monotonic() > deadline:
                return any(answered)
            await asyncio.sleep(_POLL)

    async def claim(self, heard: Collection[str], lost: Collection[str]) -> None:
        await self._renew()
        try:
            await self._announce([name for name in heard if name not in self._claimed])
        finally:
            await self._release([LEASES + name for name in self._claimed.intersection(lost)])

    async def leave(self) -> None:
        with contextlib.suppress(ServiceError, asyncio.TimeoutError):  # Then the lease runs out.
            await asyncio.wait_for(self._peer.revoke(self._lease), _RENEW_EVERY)

    def forget(self) -> None:
        """The store is read anew, and may have lost this replica's keys."""
        self._claimed.clear()
        self._asked, self._renewed = True, 0.0

    def take(self, found: Found) -> None:
        self._taken = found.revision
        for key, stored in found.items():
            if key.startswith(LEASES):
                name = key.removeprefix(LEASES)
                ours = bool(stored) and stored.lease == self._lease
                (self._claimed.add if ours else self._claimed.discard)(name)
                self._leases.hand_over(name, ours=ours, elsewhere=bool(stored) and not ours)
            elif key.startswith(REPLICAS) and stored and stored.value == _STARTING:
                self._asked = True

    async def _announce(self, new: list[str]) -> None:
        if self._asked:
            self._asked = False
            try:
                await self._peer.hang_on(self._lease, [self._key], _SERVING)
            except ServiceError:
                self._asked = True
                raise
        if new:
            revision = await self._peer.hang_on(self._lease, [LEASES + name for name in new])
            if revision > self._taken:  # Else the watch has said so already, and maybe more.
                self._claimed.update(new)

    async def _release(self, keys: list[str]) -> None:
        """Other replicas then stop saying that these engines live."""
        try:
            await self._peer.delete_all(keys)
        except Refused:  # It is full. Each takes a call of its own, so the rest wait their turn.
            for key in keys[:_ONE_BY_ONE]:
                await self._peer.delete(key)

    async def _renew(self) -> None:
        if time.monotonic() > self._renewed + _RENEW_EVERY:
            if not (self._lease and await self._peer.keep_alive(self._lease)):
                self._lease = await self._peer.grant(_TTL)
                self.forget()
            self._renewed = time.monotonic()
