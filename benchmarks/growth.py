"""One service as its fleet grows from 1,000 live engines to 10,000."""

import asyncio
import statistics
import time

import grpc

from benchmarks.against_etcd import serving
from benchmarks.clients import clients
from benchmarks.sides import CREDENTIALS, TOKEN, Launchlink
from launchlink import AsyncClient
from launchlink.wire import rpc
from launchlink.wire.dialer import CHANNEL_OPTIONS
from launchlink.wire.v1 import service_pb2 as pb
from tests.support import status_of

_SIZES = (1000, 10_000)
# At the default lease, one replica could not renew 10,000.
_LEASE = 60
_RENEW_EVERY = _LEASE / 4
_AT_ONCE = 25
_WINDOW = 5


def growth():
    with (
        serving(Launchlink, "--lease", str(_LEASE)) as (address, pid),
        clients(_fleet, _SIZES[-1], address) as (tell, done),
    ):
        empty, found = status_of(pid, "VmRSS"), []
        for size in _SIZES:
            tell(size)
            done()
            memory = (status_of(pid, "VmRSS") - empty) / size
            found.append((*asyncio.run(_time(address, size)), memory))
        start = _cpu(pid)
        time.sleep(_WINDOW)
        renewal = (_cpu(pid) - start) / (_WINDOW * size / _RENEW_EVERY)
    names = ("one report", "sync for each", "memory for each")
    pairs = zip(names, *reversed(found), strict=True)
    return {
        **{f"10,000 engines: {name}": (large, small) for name, large, small in pairs},
        "The service's CPU for a renewal": (renewal, None),
    }


async def _fleet(pipe, share, address):
    """Told a size, it starts its share of the engines up to that. Each has its own connection."""

    async def start(number):
        channel = grpc.aio.insecure_channel(address, CHANNEL_OPTIONS)
        report = await Launchlink.writer(address, f"bench/fleet/{number}", channel)
        await report(1)
        renewing.append(asyncio.create_task(renew(number, channel)))

    async def renew(number, channel):
        request = pb.RenewRequest(name=f"bench/fleet/{number}", incarnation="one")
        offset = number * 0.618 % 1 * _RENEW_EVERY  # Which spreads them evenly.
        while True:
            await asyncio.sleep((offset - time.monotonic()) % _RENEW_EVERY)
            await rpc.RENEW.start(channel, request, _LEASE, TOKEN)

    renewing = []
    while size := await asyncio.to_thread(pipe.recv):
        new = [number for number in share[len(renewing) :] if number < size]
        for first in range(0, len(new), _AT_ONCE):
            await asyncio.gather(*map(start, new[first : first + _AT_ONCE]))
        pipe.send([])


async def _time(address, size):
    async def timed(work):
        await asyncio.sleep(0.01)
        start = time.monotonic()
        await work()
        return time.monotonic() - start

    async def sync():
        views = await client.list("bench/fleet", summary=True)
        assert sum(view.phase == "ready" and view.kv.page_size > 0 for view in views) == size

    async with (
        grpc.aio.insecure_channel(address, CHANNEL_OPTIONS) as channel,
        AsyncClient(address, credentials=CREDENTIALS, timeout=60) as client,
    ):
        report = await Launchlink.writer(address, f"bench/timed-{size}", channel)
        reports = [await timed(lambda n=n: report(n)) for n in range(1, 201)]
        syncs = [await timed(sync) for _ in range(3)]
    return statistics.median(reports), statistics.median(syncs) / size


def _cpu(pid):
    return time.clock_gettime((~pid << 3) | 2)  # Linux's CPU clock of another process.
