"""What people and programs call, on a large fleet. A command's time includes starting Python."""

import asyncio
import itertools
import json
import os
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.fleet import fleet, name_of
from benchmarks.sides import CREDENTIALS
from launchlink import AsyncClient, Client, prefer
from tests.support import LAUNCHLINK, process, until

SIZES = (200, 2000)
_LIBRARIES = [sys.executable, "-c", "import click, grpc, google.protobuf.descriptor_pool"]
# A process that Python starts inherits its starter's peak of memory, so a small one goes between.
_WITH_PEAK = """
import resource, subprocess, sys, time
start = time.monotonic()
status = subprocess.call(sys.argv[1:])
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss << 10
print(status, time.monotonic() - start, peak, file=sys.stderr)
"""
_ONE, _OTHER = name_of(0), name_of(1)
_PREFER = "bench --source tuner --next-start --prefer schedule_policy=lpm"
# By label: its arguments, and its status.
COMMANDS = {
    "--help": ("--help", 0),
    "get": (f"get {_ONE}", 0),
    "explain": (f"explain {_ONE} page_size", 0),
    "diff": (f"diff {_ONE} {_OTHER}", 1),
    "list, as a table": ("list", 0),
    "list --summary": ("list --summary", 0),
    "list --declarations": ("list --declarations", 0),
    "wait": (f"wait {_ONE}", 0),
    "wait --count": ("wait bench --count {size}", 0),
    "check FILE": ("check {saved}", 0),
    "declare --dry-run": (f"declare {_PREFER} --dry-run", 0),
    "declare": (f"declare {_PREFER}", 0),
    "withdraw": ("withdraw bench --source tuner", 0),
    "history": ("history", 0),
}
_WISH = prefer(schedule_policy="lpm")
CALLS = {
    "get": lambda client, _: client.get(_ONE),
    "list": lambda client, _: client.list(),
    "list of summaries": lambda client, _: client.list(summary=True),
    "watch, until each is seen": lambda client, size: _first(client.watch(), size),
    "ready_under": lambda client, size: client.ready_under("bench", size),
    "preview": lambda client, _: client.preview("bench", _WISH, source="tuner"),
    "declare": lambda client, _: client.declare("bench", _WISH, source="tuner", next_start=True),
    "withdraw": lambda client, _: client.withdraw("bench", "tuner"),
    "declarations": lambda client, _: client.declarations(),
    "history": lambda client, _: client.history(),
}
GROWING = (
    *(f"launchlink {label}" for label in COMMANDS),
    *(f"{kind.__name__}: {label}" for kind in (Client, AsyncClient) for label in CALLS),
)


def _run(command, address="", status=0, terminal=False):
    """Its seconds, its peak of memory, and what it printed, which is read from a pipe."""
    env = os.environ | {"LAUNCHLINK_ADDRESS": address, "LAUNCHLINK_TOKEN": CREDENTIALS.token}
    ours, theirs = os.openpty() if terminal else os.pipe()
    command = [sys.executable, "-S", "-c", _WITH_PEAK, *command]
    with (
        tempfile.TemporaryFile("w+") as log,
        open(ours, "rb", buffering=0) as output,
        process(command, env=env | {"COLUMNS": "160"}, stdout=theirs, stderr=log) as started,
    ):
        os.close(theirs)
        printed = list(_chunks(output))
        started.wait()
        log.seek(0)
        *said, last = log.readlines()
    ended, seconds, peak = last.split()
    assert int(ended) == status, (command[4:], said[-5:])
    return float(seconds), int(peak), b"".join(printed)


def _chunks(output):
    try:
        while chunk := output.read(1 << 16):
            yield chunk
    except OSError:  # That is how a terminal ends.
        return


def version():
    commands = [*LAUNCHLINK, "--version"], _LIBRARIES
    pairs = [[_run(command)[0] for command in commands] for _ in range(7)]
    return {"launchlink --version": tuple(map(min, zip(*pairs, strict=True)))}


def listing(alike=True):
    few, many = SIZES
    with fleet(many, alike) as (address, grow):
        grow(few)
        _, peak_of_few, _ = _run([*LAUNCHLINK, "list", "--json"], address)
        grow(many)
        listed, peak, text = _run([*LAUNCHLINK, "list", "--json"], address)
        checked, _, verdict = _run([*LAUNCHLINK, "check"], address)
    assert verdict.endswith(b"in %d engines.\n" % many)
    start = time.monotonic()
    json.dumps(views := json.loads(text))
    baseline = time.monotonic() - start
    assert len(views) == many
    engines = "2,000 engines" if alike else "2,000 unlike engines"
    return {
        f"list --json of {engines}": (listed, baseline),
        f"list --json of {engines}: memory": (peak, None),
        f"list --json of {engines}: growth of memory": (peak, peak_of_few),
        f"check of {engines}": (checked, baseline),
    }


def each_call():
    """The baseline is the same call on a tenth of the fleet."""
    found = []
    with fleet(SIZES[-1]) as (address, grow), tempfile.TemporaryDirectory() as folder:
        for size in SIZES:
            grow(size)
            (saved := Path(folder, "fleet.json")).write_bytes(
                _run([*LAUNCHLINK, "list", "--json"], address)[2]
            )
            found.append([*_commands(address, size, saved), *_calls(address, size)])
            found[-1] += asyncio.run(_async_calls(address, size))
    rows = zip(GROWING, *found, strict=True)
    return {f"2,000 engines: {label}": (large, small) for label, small, large in rows}


def _commands(address, size, saved):
    for label, (arguments, status) in COMMANDS.items():
        command = [*LAUNCHLINK, *arguments.format(size=size, saved=saved).split()]
        yield _run(command, address, status, terminal="table" in label)[0]
        _settle(address, label)


def _calls(address, size):
    with Client(address, credentials=CREDENTIALS, timeout=120) as client:
        client.get(_ONE)
        for label, call in CALLS.items():
            start = time.monotonic()
            call(client, size)
            yield time.monotonic() - start
            _settle(address, label)


async def _async_calls(address, size):
    times = []
    async with AsyncClient(address, credentials=CREDENTIALS, timeout=120) as client:
        await client.get(_ONE)
        for label, call in CALLS.items():
            start = time.monotonic()
            await call(client, size)
            times.append(time.monotonic() - start)
            await asyncio.to_thread(_settle, address, label)
    return times


def _first(views, count):
    async def awaited():
        for _ in range(count):
            await anext(views)
        await views.aclose()

    return awaited() if hasattr(views, "aclose") else list(itertools.islice(views, count))


def _settle(address, label):
    """Waits until the service has marked who is stale, so that the next call does not pay."""
    if label in ("declare", "withdraw"):
        stale = label == "declare"
        with Client(address, credentials=CREDENTIALS, timeout=120) as client:
            until(lambda: all(view.stale == stale for view in client.list(summary=True)), 120)
