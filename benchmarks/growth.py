"""One service as its fleet grows from 1,000 engines to 10,000."""

import asyncio
import statistics
import time

import grpc

from benchmarks.against_etcd import serving
from benchmarks.sides import CREDENTIALS, TOKEN, Launchlink
from launchlink import AsyncClient
from launchlink.wire import rpc
from launchlink.wire.dialer import CHANNEL_OPTIONS
from launchlink.wire.v1 import service_pb2 as pb
from tests.support import status_of

_AT_ONCE = 50


def growth():
    """With leases that need no renewing meanwhile. What renewals cost is measured last."""
    with serving(Launchlink, "--lease", "3600") as (address, pid):
        return asyncio.run(_grow(address, pid))


async def _grow(address, pid):
    async def start(number):
        send = await Launchlink.writer(address, f"bench/{number}", channel)
        await send(1)
        return send

    async def figures(count):
        for first in range(len(senders), count, _AT_ONCE):
            senders.extend(await asyncio.gather(*map(start, range(first, first + _AT_ONCE))))
        memory = status_of(pid, "VmRSS") - empty
        reports = [await _timed(send(count)) for send in senders[:: count // 200]]
        listings = [await _timed(client.list(summary=True)) for _ in range(3)]
        return statistics.median(reports), memory / count, statistics.median(listings) / count

    senders, empty = [], status_of(pid, "VmRSS")
    async with (
        grpc.aio.insecure_channel(address, CHANNEL_OPTIONS) as channel,
        AsyncClient(address, credentials=CREDENTIALS, timeout=60) as client,
    ):
        small, large = await figures(1000), await figures(10_000)
        renewal = await _renewal(channel, pid)
    names = ("one report", "memory for each", "sync for each")
    pairs = zip(names, large, small, strict=True)
    return {
        **{f"10,000 engines: {name}": (ours, theirs) for name, ours, theirs in pairs},
        "The service's CPU for a renewal": (renewal, None),
    }


async def _renewal(channel, pid):
    def cpu():
        return time.clock_gettime((~pid << 3) | 2)  # Linux's CPU clock of another process.

    start, count = cpu(), 5000
    for first in range(0, count, _AT_ONCE):
        names = (f"bench/{number}" for number in range(first, first + _AT_ONCE))
        requests = (pb.RenewRequest(name=name, incarnation="one") for name in names)
        await asyncio.gather(*(rpc.RENEW.start(channel, r, 60, TOKEN) for r in requests))
    return (cpu() - start) / count


async def _timed(awaitable):
    start = time.monotonic()
    await awaitable
    return time.monotonic() - start
