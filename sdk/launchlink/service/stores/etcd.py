"""The etcd store, which replicas share.

A replica decides on its mirror, and commits only if the head is still the one that it decided on.
So all changes are in one order, and etcd alone does the agreeing. A mirror learns of every change
from one watch, its own changes too, so that no replica is always first to the next one.
"""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncIterator, Collection
from typing import Any

from launchlink.model.errors import ServiceError, Unavailable
from launchlink.service.journal import note_fault
from launchlink.service.mirror import Mirror
from launchlink.service.records import Change, new_epoch
from launchlink.service.stores import etcd_keys as keys
from launchlink.service.stores.etcd_keys import HEAD, LEASES, Head
from launchlink.service.stores.etcd_peer import PATIENCE, Found, Gone, Peer, Refused
from launchlink.wire.credentials import Credentials

# Seconds after a replica's death at which the others begin to count its engines' silence.
_REPLICA_TTL = 3
_PAUSE = 0.05


class EtcdStore:
    def __init__(self, url: str, credentials: Credentials) -> None:
        self._peer = Peer(url, credentials)
        self._head = b""
        self._seen = 0  # The revision of etcd's own that the mirror has reached.
        self._moved = asyncio.Event()
        self._lease = 0
        self._claimed: set[str] = set()

    def __str__(self) -> str:
        return self._peer.url

    @contextlib.asynccontextmanager
    async def open(self, mirror: Mirror) -> AsyncIterator[None]:
        self._mirror = mirror
        async with contextlib.AsyncExitStack() as stack:
            stack.push_async_callback(self._peer.close)
            try:
                await self._load(restored=False)
            except ServiceError as error:
                raise ServiceError(f"cannot open {self}: {error}") from None
            following = asyncio.create_task(self._follow())
            stack.push_async_callback(asyncio.wait, [following])
            stack.callback(following.cancel)
            yield

    async def commit(self, change: Change | None) -> bool:
        writes = {}
        if change:
            head = Head.decode(self._head).next(change.revision)
            writes = {**dict(keys.encode(change)), HEAD: head.encode()}
        # An attempt that was written but not answered fails the next one's comparison. The change
        # is then decided again, and found to be made.
        try:
            succeeded, found = await self._peer.write_if(HEAD, self._head, writes)
        except Refused:
            # etcd makes the write that fills it up, and yet answers that it has no space.
            succeeded, found = True, await self._peer.get(HEAD)
            if not found or found.value != writes.get(HEAD):
                raise
        await self._reach(found)
        return succeeded

    async def catch_up(self) -> None:
        await self._reach(await self._peer.get(HEAD))

    async def claim(self, names: Collection[str]) -> None:
        if self._lease and not await self._peer.keep_alive(self._lease):
            self._lease = 0
        if new := [name for name in names if not (self._lease and name in self._claimed)]:
            self._lease = self._lease or await self._peer.grant(_REPLICA_TTL)
            await self._peer.hang_on(self._lease, [LEASES + name for name in new])

    async def _reach(self, head: Any) -> None:
        """Waits for the mirror to have the head that a call has found, or a later one."""
        if not head:
            raise Unavailable("the service's etcd was emptied")
        self._peer.leave_behind()
        try:
            while self._seen < head.mod_revision:
                await asyncio.wait_for(self._moved.wait(), PATIENCE)
        except asyncio.TimeoutError:
            raise Unavailable("the service has fallen behind its etcd") from None

    async def _follow(self) -> None:
        while True:
            try:
                await self._resume()
                await self._peer.watch(self._seen + 1, self._take)
            except Exception as error:
                note_fault("etcd", error)
                await asyncio.sleep(PATIENCE / 4)
            await asyncio.sleep(_PAUSE)

    async def _resume(self) -> None:
        """A watch can only go on from the mirror if etcd still has the history that led to it."""
        try:
            then = await self._peer.get(HEAD, self._seen)
        except Gone as error:
            await self._load(restored=not error.compacted)
            return
        now = await self._peer.get(HEAD)
        if not (then and then.value == self._head):
            await self._load(restored=True)
        elif not now or Head.decode(now.value).epoch != self._mirror.registry.epoch:
            await self._load(restored=False)

    def _take(self, events: Found) -> bool:
        """False where the epoch ends."""
        value = self._head if HEAD not in events else events[HEAD] and events[HEAD].value
        if not value or (head := Head.decode(value)).epoch != self._mirror.registry.epoch:
            return False
        self._mirror.apply(keys.decode(events, head))
        self._took(events, value)
        return True

    async def _load(self, restored: bool) -> None:
        ours = self._mirror.registry
        while True:
            found = await self._peer.get_all()
            stored = found[HEAD].value if HEAD in found else b""
            head = Head.decode(stored) if stored else keys.head_for(found)
            went_back = head.epoch == ours.epoch and (restored or head.revision < ours.revision)
            if stored and head.cluster == found.cluster and not went_back:
                break
            renewed = Head(new_epoch(), head.revision, found.cluster)
            await self._peer.write_if(HEAD, stored, {HEAD: renewed.encode()})
        self._mirror.load(head.epoch, keys.decode(found, head))
        self._claimed.clear()
        self._took(found, stored)

    def _took(self, found: Found, head: bytes) -> None:
        for key, stored in found.items():
            if key.startswith(LEASES):
                name = key.removeprefix(LEASES)
                ours = bool(stored) and stored.lease == self._lease
                (self._claimed.add if ours else self._claimed.discard)(name)
                self._mirror.leases.hand_over(name, elsewhere=bool(stored) and not ours)
        self._head, self._seen = head, found.revision
        self._moved.set()
        self._moved = asyncio.Event()
