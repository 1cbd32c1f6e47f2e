"""Leaves a service with something of each kind that it stores. It runs on every release."""

import math
import sys

import launchlink
from launchlink import Client, EventSource, KvDescription, Snapshot, prefer, require
from launchlink.testing import ScriptedEngine


def engine(name, **flags):
    return ScriptedEngine(env | {"LAUNCHLINK_ENGINE": name}, flags=flags)


with Client() as client:
    client.declare("prod", prefer(page_size=16), source="planner")
    env = client.declare("prod", Snapshot(), prefer(page_size=32), source="planner").env
    client.declare("other", require(huge=2**70, raw=b"\0"), source="trainer")
    client.declare("withdrawn", require(page_size=1), source="trainer")
    client.withdraw("withdrawn", source="trainer")

    for number in [7, *range(int(sys.argv[1]))]:
        engine(f"prod/dead-{number}", number=number).fail("no memory")
    with engine("prod/stopped", odd=[b"x", math.inf], api_key="S3CRET") as stopped:
        stopped.ready()
    if hasattr(launchlink, "PastEngine"):  # The first release cannot report so large an engine.
        engine("prod/noticed", **{f"text_{n}": "x " * 60_000 for n in range(9)}).fail("too large")

    with engine("prod/live", size=1) as live:
        live.ready(KvDescription(32, 32, 64, "fp8", sources=(EventSource(0, "tcp://h:5557"),)))
        live.override("trainer", size=2)
        client.declare("prod/live", require(page_size=64), source="tuner", next_start=True)
        print("filled", flush=True)
        sys.stdin.read()
