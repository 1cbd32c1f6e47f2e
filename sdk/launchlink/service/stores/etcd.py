"""The etcd store, which replicas share.

A replica decides on its mirror, and commits only if the head is still the one that it decided on.
So all changes are in one order, and etcd alone does the agreeing. A mirror learns of every change
from one watch, its own changes too, so that no replica is always first to the next one.
"""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncIterator, Collection, Mapping
from dataclasses import replace
from typing import Any

from launchlink.model.errors import ServiceError, Unavailable
from launchlink.service.state.history import Place
from launchlink.service.state.mirror import Mirror
from launchlink.service.state.records import Change, new_epoch
from launchlink.service.stores import etcd_keys as keys
from launchlink.service.stores.etcd_keys import FIELDS, HEAD, Head
from launchlink.service.stores.etcd_peer import PATIENCE, Found, NoSuchRevision, Peer, Refused
from launchlink.service.stores.etcd_presence import Presence
from launchlink.service.telemetry.log import note, note_fault
from launchlink.service.telemetry.metrics import Metrics
from launchlink.wire.credentials import Credentials
from launchlink.wire.rpc import MAX_VIEW

_PAUSE = 0.05
_CONVERT_AT_ONCE = 40
_COUNT_AFTER = 10_000
_PRESENCE = keys.LEASES, keys.REPLICAS
_LET_IT_COMPACT = (
    "etcd fills up unless it is compacted: give the service's user the role root, "
    "or run etcd with --auto-compaction-retention"
)


class EtcdStore:
    def __init__(self, url: str, credentials: Credentials) -> None:
        self._peer = Peer(url, credentials)
        self._head = b""
        self._head_at = 0  # The revision of etcd's own at which that was written.
        self._seen = 0  # The revision of etcd's own that the mirror has reached.
        self._moved = asyncio.Event()
        self._beside = 0  # Changes of replicas' and leases' keys, which no head has counted yet.

    def __str__(self) -> str:
        return self._peer.url

    @contextlib.asynccontextmanager
    async def open(self, mirror: Mirror, metrics: Metrics) -> AsyncIterator[None]:
        self._mirror = mirror
        self._metrics = metrics
        self._presence = Presence(self._peer, mirror.leases)
        async with contextlib.AsyncExitStack() as stack:
            stack.push_async_callback(self._peer.close)
            try:
                _, head = await self._settle(ended="")
                stack.push_async_callback(self._presence.leave)
                alone = False
                with contextlib.suppress(Refused):  # A full etcd can still be read.
                    alone = not await self._presence.finds_others()
                # While no replica ran, etcd may have been restored, and nothing in it would tell.
                await self._load(ended=head.epoch if alone else "")
                with contextlib.suppress(Refused):
                    await self.claim((), ())
            except ServiceError as error:
                why = f"cannot open {self}: {error}"
                if "space" in str(error):
                    why += ". Compact and defragment it, and disarm its alarm"
                raise ServiceError(why) from None
            await self._compact(-1)  # That drops nothing, but shows at once if it is not allowed.
            following = asyncio.create_task(self._follow())
            stack.push_async_callback(asyncio.wait, [following])
            stack.callback(following.cancel)
            yield

    async def commit(self, change: Change | None) -> bool:
        writes, mark, known = {}, 0, self._head_at
        if change:
            writes, before = dict(keys.encode(change)), Head.decode(self._head)
            held = self._mirror.registry.shares.used
            head = before.next(change.revision, writes, self._seen, self._beside, held)
            self._beside = 0
            writes[HEAD] = head.encode()
            if head.mark != before.mark:
                mark = before.mark
        # An attempt that was written but not answered fails the next one's comparison. The change
        # is then decided again, and found to be made.
        try:
            succeeded, found = await self._peer.write_if(HEAD, self._head, writes)
        except Refused:
            # etcd makes the write that fills it up, and yet answers that it has no space.
            succeeded, found = True, await self._peer.get(HEAD)
            if not found or found.value != writes.get(HEAD):
                raise
        await self._reach(found, known)
        if succeeded and mark:
            await self._compact(mark)
        return succeeded

    async def _compact(self, revision: int) -> None:
        try:
            await self._peer.compact(revision)
        except ServiceError as error:
            self._metrics.compactions_failed.inc()
            note("not-compacted", cause=str(error), remedy=_LET_IT_COMPACT)

    async def catch_up(self) -> None:
        known = self._head_at
        await self._reach(await self._peer.get(HEAD), known)

    async def read_fields(self, names: Collection[str]) -> Mapping[str, bytes]:
        known = self._head_at
        found = await self._peer.get_each([HEAD, *(FIELDS + name for name in names)])
        await self._reach(found.pop(HEAD, None), known)
        return {key.removeprefix(FIELDS): stored.value for key, stored in found.items()}

    async def read_entries(self, places: Collection[Place]) -> Mapping[Place, bytes]:
        wanted = {keys.entry_key(place): place for place in places}
        found = await self._peer.get_each(list(wanted))
        return {wanted[key]: keys.entry_in(stored.value) for key, stored in found.items()}

    async def read_past_view(self, name: str, revision: int) -> bytes:
        found = await self._peer.get(keys.past_view_key(revision, name))
        return found.value if found else b""

    async def purge(self) -> None:
        await self._peer.compact(self._seen)

    async def claim(self, heard: Collection[str], lost: Collection[str]) -> None:
        await self._presence.claim(heard, lost)
        if self._beside > _COUNT_AFTER:  # Engines that only move between replicas fill etcd too.
            await self.commit(Change(self._mirror.registry.revision))

    async def _reach(self, head: Any, known: int) -> None:
        """Waits for the mirror to have the head that a call has found, or a later one.

        `known` is where the mirror's head was before the call. An earlier one shows a restore, and
        then the mirror may lack what another replica has shown, until it is loaded anew.
        """
        if not head:
            raise Unavailable("the service's etcd was emptied")
        self._peer.leave_behind()
        try:
            while self._seen < head.mod_revision:
                await asyncio.wait_for(self._moved.wait(), PATIENCE)
        except asyncio.TimeoutError:
            raise Unavailable("the service has fallen behind its etcd") from None
        if head.value != self._head and (
            head.mod_revision < known
            or Head.decode(head.value).epoch != self._mirror.registry.epoch
        ):
            raise Unavailable("the service's etcd was restored")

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
        epoch = self._mirror.registry.epoch
        try:
            then = await self._peer.get(HEAD, self._seen)
        except NoSuchRevision as error:
            await self._load(ended="" if error.compacted else epoch)
            return
        now = await self._peer.get(HEAD)
        if not (then and then.value == self._head):
            await self._load(ended=epoch)
        elif not now or Head.decode(now.value).epoch != epoch:
            await self._load(ended="")

    def _take(self, events: Found) -> bool:
        """False where the epoch ends."""
        value = self._head if HEAD not in events else events[HEAD] and events[HEAD].value
        if not value or (head := Head.decode(value)).epoch != self._mirror.registry.epoch:
            return False
        self._mirror.apply(keys.decode(events, head))
        self._beside += 0 if HEAD in events else len(events)
        self._took(events, value)
        return True

    async def _load(self, ended: str) -> None:
        """`ended` is an epoch that must not go on. Only a page at a time is held undecoded."""
        found, head = await self._settle(ended)
        parts = []
        async for page in self._pages(found.revision):
            parts.append(keys.decode(page, head))
            found.update((key, page[key]) for key in page if key.startswith(_PRESENCE))
        self._mirror.load(head.epoch, Change.merged(parts))
        self._presence.forget()
        self._took(found, found[HEAD].value)

    def _pages(self, revision: int) -> AsyncIterator[Found]:
        return self._peer.pages(revision, but=[FIELDS, keys.PAST_VIEWS])

    async def _settle(self, ended: str) -> tuple[Found, Head]:
        """The head, once the store has the right epoch and today's format."""
        ours = self._mirror.registry
        while True:
            found = await self._peer.get_under(HEAD, keys.OLD_VIEWS)
            if stored := found[HEAD].value if HEAD in found else b"":
                head = Head.decode(stored)
            else:  # It is new, or its operator deleted the head to begin a new epoch.
                pages = self._pages(found.revision)
                head = Head("", max([keys.last_revision(page) async for page in pages]), 0)
            old = keys.from_format_1(found)
            went_back = head.epoch == ours.epoch and head.revision < ours.revision
            if not stored or head.cluster != found.cluster or went_back or head.epoch == ended:
                head = replace(head, epoch=new_epoch(), cluster=found.cluster, mark=0)
                await self._peer.write_if(HEAD, stored, {HEAD: head.encode()})
            elif old:
                await self._convert(old, stored)
            else:
                return found, head

    async def _convert(self, old: dict[str, Change], stored: bytes) -> None:
        """From format 1, in steps that are each whole, so it is safe to kill."""
        while old:
            writes: dict[str, bytes | None] = {}
            size = 0
            for key in list(old)[:_CONVERT_AT_ONCE]:
                if (size := size + old[key].size) > MAX_VIEW and writes:
                    break
                writes |= {key: None, **dict(keys.encode(old.pop(key)))}
            head = Head.decode(stored)
            writes[HEAD] = following = head.next(head.revision, writes, head.mark).encode()
            if not (await self._peer.write_if(HEAD, stored, writes))[0]:
                return
            stored = following

    def _took(self, found: Found, head: bytes) -> None:
        self._presence.take(found)
        self._head, self._seen = head, found.revision
        if HEAD in found:
            self._head_at = found[HEAD].mod_revision
        self._moved.set()
        self._moved = asyncio.Event()
