"""One service as its fleet grows from 1,000 live engines to 10,000."""

import asyncio
import statistics
import time

from benchmarks.against_etcd import serving
from benchmarks.clients import clients, hold_engines
from benchmarks.sides import CREDENTIALS, Launchlink
from launchlink import AsyncClient
from tests.support import status_of

_SIZES = (1000, 10_000)
_WINDOW = 9


def growth():
    with (
        serving(Launchlink) as (address, pid),
        clients(_fleet, _SIZES[-1], address) as (tell, done),
    ):
        empty, found = status_of(pid, "VmRSS"), []
        cores = {}
        for size in _SIZES:
            tell(size)
            done()
            memory = (status_of(pid, "VmRSS") - empty) / size
            found.append((*asyncio.run(_time(address, size)), memory))
            start = cpu_of(pid)
            time.sleep(_WINDOW)
            cores[f"The service's CPU for {size:,} idle engines"] = (
                (cpu_of(pid) - start) / _WINDOW,
                None,
            )
        asyncio.run(_time(address, size))  # Which checks that all are still ready.
    names = ("one report", "sync for each", "memory for each")
    pairs = zip(names, *reversed(found), strict=True)
    return {
        **{f"10,000 engines: {name}": (large, small) for name, large, small in pairs},
        **cores,
    }


async def _fleet(pipe, share, address):
    await hold_engines(pipe, share, lambda n: Launchlink.writer(address, f"bench/fleet/{n}"))


async def _time(address, size):
    async def timed(work):
        await asyncio.sleep(0.01)
        start = time.monotonic()
        await work()
        return time.monotonic() - start

    async def sync():
        views = await client.list("bench/fleet", summary=True)
        assert sum(view.phase == "ready" and view.kv.page_size > 0 for view in views) == size

    async with AsyncClient(address, credentials=CREDENTIALS, timeout=60) as client:
        report = await Launchlink.writer(address, f"bench/timed-{time.time_ns()}")
        reports = [await timed(lambda n=n: report(n)) for n in range(1, 201)]
        syncs = [await timed(sync) for _ in range(3)]
        await (await report(201)).close()
    return statistics.median(reports), statistics.median(syncs) / size


def cpu_of(pid):
    return time.clock_gettime((~pid << 3) | 2)  # Linux's CPU clock of another process.
