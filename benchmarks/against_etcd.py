"""Each function measures one side once, on a server of its own."""

import contextlib
import statistics
import tempfile
import time
from pathlib import Path

from benchmarks.clients import clients, engines, watchers
from tests.support import ROOT, status_of

_WARM_UP = 3
_REPORTS = 12
_BURST = 100
_SECONDS = 3


@contextlib.contextmanager
def serving(side, *options, **where):
    # Not under /tmp, which is often in memory, where a sync costs nothing.
    with (
        tempfile.TemporaryDirectory(dir=ROOT / ".build") as folder,
        side.server(Path(folder), *options, **where) as server,
    ):
        yield server


@contextlib.contextmanager
def _watched(side, count, summary, every):
    with (
        serving(side) as (address, pid),
        side.reporter(address, summary) as change,
        clients(watchers, count, side, address, summary, every) as (_, arrivals),
    ):
        arrivals()
        yield change, arrivals, pid


def delivery(side, count, summary):
    with _watched(side, count, summary, every=1) as (change, arrivals, pid):
        delays = []
        for number in range(1, _WARM_UP + _REPORTS + 1):
            time.sleep(0.1)  # Each report finds an idle service.
            start = time.monotonic()
            change(number)
            delays += [arrival - start for arrival in arrivals() if number > _WARM_UP]
        kind = "summaries" if summary else "full views"
        figures = {f"Delivery to {count:,} watchers, {kind}": statistics.median(delays)}
        if count == 1000 and not summary:
            figures["Memory with 1,000 watchers"] = status_of(pid, "VmRSS")
        return figures


def burst(side):
    with _watched(side, 100, summary=False, every=_BURST) as (change, arrivals, _):
        start = time.monotonic()
        for number in range(1, _BURST + 1):
            change(number)
        return {"A burst of 100 changes": max(arrivals()) - start}


def writes(side):
    with serving(side) as (address, _), clients(engines, 64, side, address) as (tell, counts):
        counts()
        tell(0.5)
        counts()
        start = time.monotonic()
        tell(_SECONDS)
        return {"Durable reports a second": sum(counts()) / (time.monotonic() - start)}
