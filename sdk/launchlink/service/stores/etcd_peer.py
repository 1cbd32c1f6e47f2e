"""Calls to whichever member of an etcd cluster answers."""

from __future__ import annotations

import asyncio
import contextlib
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from typing import Any, TypeVar

import grpc
from aetcd import rpc as etcd

from launchlink.model.errors import InvalidInput, ServiceError, Unauthenticated, Unavailable
from launchlink.model.names import check_word
from launchlink.wire.address import host_and_port
from launchlink.wire.credentials import Credentials
from launchlink.wire.dialer import AsyncDialer
from launchlink.wire.retry import Retry
from launchlink.wire.status import cause_in

T = TypeVar("T")

# Long enough for an election, which takes one or two seconds.
PATIENCE = 4.0
# A member that is cut off from its leader then refuses calls, and ends its watches.
_WITH_LEADER = (("hasleader", "true"),)
_ATTEMPT = {"timeout": 2.0, "metadata": _WITH_LEADER}
_MAX_STEPS = 128
_PAGE = 64  # Keys. etcd cannot be asked for so many bytes, and each value may have 1.4 MB.

_Code = grpc.StatusCode
_FINAL = (
    *(_Code.RESOURCE_EXHAUSTED, _Code.INVALID_ARGUMENT, _Code.NOT_FOUND, _Code.UNIMPLEMENTED),
    *(_Code.PERMISSION_DENIED, _Code.UNAUTHENTICATED),
)
_OPTIONS = {
    "grpc.max_receive_message_length": -1,
    "grpc.keepalive_time_ms": 10_000,  # etcd hangs up on pings that are under 5 s apart.
}


class Refused(ServiceError):
    """etcd is full, or does not allow it."""


class NoSuchRevision(ServiceError):
    """etcd no longer has that revision, or never had."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self.compacted = "compacted" in text


class Found(dict[str, Any]):
    """etcd's KeyValues by key, None for a deleted one, as of one revision of one cluster."""

    revision = cluster = 0


class Peer:
    """Keys are relative to the URL's prefix."""

    def __init__(self, url: str, credentials: Credentials) -> None:
        if "@" in url:
            raise InvalidInput("etcd is reached with a certificate, not with a password in its URL")
        hosts, _, prefix = url.removeprefix("etcd://").rstrip("/").partition("/")
        members = [h if re.search(r":\d+$", h) else f"{h}:2379" for h in hosts.split(",")]
        try:
            self._prefix = f"/{check_word('prefix', prefix or 'launchlink')}/".encode()
            for member in members:
                host_and_port(member)
        except InvalidInput:
            raise InvalidInput(f"bad store {url!r}: expected etcd://HOST:PORT,.../PREFIX") from None
        self._end = self._prefix[:-1] + b"0"  # "0" follows "/".
        self.url = f"etcd://{','.join(members)}{self._prefix[:-1].decode()}"
        self._dialer = AsyncDialer(",".join(members), credentials, **_OPTIONS)
        self._watch: tuple[Any, asyncio.Task[None]] | None = None

    async def close(self) -> None:
        await self._dialer.close()

    def leave_behind(self) -> None:
        """Ends the watch if calls have given up on its member: pings would notice much later."""
        if self._watch and self._watch[0] is not self._dialer.current:
            self._watch[1].cancel()

    async def get(self, key: str, revision: int = 0) -> Any:
        found = await self._kv("Range", etcd.RangeRequest(key=self._key(key), revision=revision))
        return next(iter(found.kvs), None)

    async def get_each(self, keys: Sequence[str]) -> dict[str, Any]:
        """Those that exist, as of one revision."""
        reads = [{"request_range": {"key": self._key(key)}} for key in keys]
        done = await self._kv("Txn", etcd.TxnRequest(success=reads))
        found = (stored for answer in done.responses for stored in answer.response_range.kvs)
        return {self._relative(stored.key): stored for stored in found}

    async def get_under(self, *prefixes: str) -> Found:
        """The keys that start with one of these."""
        found = Found()
        async for page in self._pages(list(map(self._starting, prefixes)), 0):
            found.update(page)
            found.revision, found.cluster = page.revision, page.cluster
        return found

    def pages(self, revision: int, *, but: Sequence[str]) -> AsyncIterator[Found]:
        """All keys at that revision, a few at a time. `but` has folders to leave out."""
        gaps = (edge for folder in sorted(but) for edge in self._starting(folder))
        edges = [self._prefix, *gaps, self._end]
        return self._pages(list(zip(edges[::2], edges[1::2], strict=True)), revision)

    async def _pages(
        self, ranges: Sequence[tuple[bytes, bytes]], revision: int
    ) -> AsyncIterator[Found]:
        """For revision 0, all are as of the first one's."""
        for start, end in ranges:
            request = etcd.RangeRequest(key=start, range_end=end, limit=_PAGE)
            while True:
                request.revision = revision
                answer = await self._kv("Range", request)
                page = Found((self._relative(stored.key), stored) for stored in answer.kvs)
                page.revision = revision = revision or answer.header.revision
                page.cluster = answer.header.cluster_id
                yield page
                if not answer.more:
                    break
                request.key = answer.kvs[-1].key + b"\0"

    async def delete_all(self, keys: Sequence[str]) -> None:
        steps = [{"request_delete_range": {"key": self._key(key)}} for key in keys]
        for start in range(0, len(steps), _MAX_STEPS):
            await self._kv("Txn", etcd.TxnRequest(success=steps[start : start + _MAX_STEPS]))

    async def delete(self, key: str) -> None:
        """Unlike a transaction, this works in an etcd that is full."""
        await self._kv("DeleteRange", etcd.DeleteRangeRequest(key=self._key(key)))

    async def compact(self, revision: int) -> None:
        """Drops old versions of keys, other programs' too. It removes no key."""
        with contextlib.suppress(NoSuchRevision):  # Somebody has done so already.
            await self._kv("Compact", etcd.CompactionRequest(revision=revision))

    async def write_if(
        self, key: str, value: bytes, writes: Mapping[str, bytes | None]
    ) -> tuple[bool, Any]:
        """Whether the key had that value, or for none was absent; and the key afterwards."""
        same = {"target": "VALUE", "value": value} if value else {"target": "VERSION", "version": 0}
        read = {"request_range": {"key": self._key(key)}}
        steps = [
            {"request_delete_range": {"key": self._key(written)}}
            if new is None
            else {"request_put": {"key": self._key(written), "value": new}}
            for written, new in writes.items()
        ]
        compare = [{"key": self._key(key), "result": "EQUAL", **same}]
        request = etcd.TxnRequest(compare=compare, success=[*steps, read], failure=[read])
        done = await self._kv("Txn", request)
        return done.succeeded, next(iter(done.responses[-1].response_range.kvs), None)

    async def watch(self, revision: int, take: Callable[[Found], bool]) -> None:
        """Until it breaks, or `take` says no. etcd never splits a revision between two answers."""
        with contextlib.suppress(grpc.RpcError), self._dialer.channel() as channel:
            reading = asyncio.create_task(self._read(channel, revision, take))
            self._watch = channel, reading
            try:
                await asyncio.wait([reading])
            finally:
                reading.cancel()
            if not reading.cancelled():
                reading.result()

    async def _read(self, channel: Any, revision: int, take: Callable[[Found], bool]) -> None:
        create = {"key": self._prefix, "range_end": self._end, "start_revision": revision}
        requests = [etcd.WatchRequest(create_request=create)]
        stream = etcd.WatchStub(channel).Watch(requests, metadata=_WITH_LEADER)
        try:
            async for answer in stream:
                found = Found(
                    (self._relative(event.kv.key), event.kv if event.type == event.PUT else None)
                    for event in answer.events
                )
                # Not the header's revision, which can be ahead of the events sent so far.
                found.revision = answer.events[-1].kv.mod_revision if found else 0
                if answer.canceled or (found and not take(found)):
                    return
        finally:
            stream.cancel()

    async def grant(self, seconds: int) -> int:
        request = etcd.LeaseGrantRequest(TTL=seconds)
        granted = await self._call(lambda c: etcd.LeaseStub(c).LeaseGrant(request, **_ATTEMPT))
        return int(granted.ID)

    async def keep_alive(self, lease: int) -> bool:
        """False if it has run out."""

        async def attempt(channel: Any) -> bool:
            requests = [etcd.LeaseKeepAliveRequest(ID=lease)]
            answers = etcd.LeaseStub(channel).LeaseKeepAlive(requests, **_ATTEMPT)
            return sum([answer.TTL async for answer in answers]) > 0

        return await self._call(attempt)

    async def revoke(self, lease: int) -> None:
        request = etcd.LeaseRevokeRequest(ID=lease)
        await self._call(lambda c: etcd.LeaseStub(c).LeaseRevoke(request, **_ATTEMPT))

    async def hang_on(self, lease: int, keys: Sequence[str], value: bytes = b"") -> int:
        """Puts keys that go when the lease does. Gives the revision."""
        puts = [
            {"request_put": {"key": self._key(k), "value": value, "lease": lease}} for k in keys
        ]
        for start in range(0, len(puts), _MAX_STEPS):
            done = await self._kv("Txn", etcd.TxnRequest(success=puts[start : start + _MAX_STEPS]))
        return int(done.header.revision)

    async def _kv(self, method: str, request: Any) -> Any:
        return await self._call(lambda c: getattr(etcd.KVStub(c), method)(request, **_ATTEMPT))

    async def _call(self, attempt: Callable[[Any], Awaitable[T]]) -> T:
        """`attempt` takes a channel, and must be safe to repeat."""
        retry = Retry(PATIENCE)
        while True:
            try:
                with self._dialer.channel() as channel:
                    return await attempt(channel)
            except Unauthenticated as error:
                raise Unavailable(f"the service cannot reach its etcd: {error}") from None
            except grpc.aio.AioRpcError as failure:
                code, text = failure.code(), failure.details() or ""
            if code is _Code.OUT_OF_RANGE:
                raise NoSuchRevision(text)
            if re.search("too large|larger than max", text):  # Other writes will do well.
                raise InvalidInput(f"the record is larger than the service's etcd takes: {text}")
            if code in _FINAL and "too many requests" not in text:
                raise Refused(f"the service cannot write to its store: {text}")
            if retry.expired:
                raise Unavailable(f"the service cannot reach its etcd: {cause_in(text)}")
            await asyncio.sleep(retry.pause())

    def _key(self, key: str) -> bytes:
        return self._prefix + key.encode()

    def _starting(self, prefix: str) -> tuple[bytes, bytes]:
        """The range of the keys that start with it."""
        return self._key(prefix), self._key(prefix[:-1] + chr(ord(prefix[-1]) + 1))

    def _relative(self, key: bytes) -> str:
        return key.removeprefix(self._prefix).decode(errors="replace")
