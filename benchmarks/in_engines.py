"""What launchlink costs inside an engine, and against asking the engine itself."""

import collections
import contextlib
import dataclasses
import http.client
import json
import statistics
import tempfile
import threading
import time
import timeit
from pathlib import Path

from benchmarks.sides import CREDENTIALS, FIELDS, VIEW, WANTS, Launchlink
from launchlink import Client
from launchlink.engine import Engine, Pipeline, setting
from launchlink.wire import rpc
from tests.engines import harness
from tests.support import call


def sglang():
    """Boots the real thing, and leaves its view for the other benchmarks."""
    port = harness.free_port()
    with (
        tempfile.TemporaryDirectory() as scratch,
        Launchlink.server(folder := Path(scratch)) as (address, _),
        Client(address, credentials=CREDENTIALS) as client,
    ):
        launch = client.declare("bench", *WANTS, source="dynamo")
        env = {**harness.environment(harness.VERSIONS[-1], folder), **launch.env}
        env["PYTHONPATH"] = f"{Path(__file__).parent / 'timed'}:{env['PYTHONPATH']}"
        env |= {"LAUNCHLINK_TOKEN": CREDENTIALS.token, "TIME_SPENT": str(folder / "spent")}
        events = {"publisher": "zmq", "endpoint": f"ipc://{folder}/kv"}
        start = time.monotonic()
        command = harness.server(port, kv_events_config=events)
        with harness.running(command, env, folder / "log") as main:
            threading.Thread(target=lambda: (main.wait(), client.close()), daemon=True).start()
            launch.ready(timeout=harness.BOOT)
            boot = time.monotonic() - start
            spent = _added(folder / "spent", main.pid)
            sent = call(address, rpc.GET, CREDENTIALS.token, name="bench")
            VIEW.write_bytes(sent.SerializeToString())
            return {"The plugin in a boot": (spent, boot), "One get": _gets(client, port)}


def _added(log, main):
    """The main process's time, and that of its slowest child, since they start side by side."""
    spent = collections.Counter()
    for line in log.read_text().splitlines():
        pid, seconds = line.split()
        spent[int(pid)] += float(seconds)
    return spent.pop(main) + max(spent.values())


def _gets(client, port):
    def ours():
        view = client.get("bench")
        return [view[field] for field in FIELDS]

    def theirs():
        server.request("GET", "/server_info")
        info = json.load(server.getresponse())
        return [info[field] for field in FIELDS]

    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as server:
        assert ours() == theirs()
        pairs = [
            (timeit.timeit(ours, number=1), timeit.timeit(theirs, number=1)) for _ in range(200)
        ]
    return tuple(map(statistics.median, zip(*pairs, strict=True)))


@dataclasses.dataclass(frozen=True)
class Memory:
    page_size: int = setting(16, "memory")
    max_total_tokens: int = setting(1024, "memory")


def namespace_read():
    with Engine(Pipeline("bench", "1", []), Memory(), environment={}) as engine:
        holders = engine.publish().memory, Memory()
    timers = [timeit.Timer("h.page_size;" * 20, "h = held", globals={"held": h}) for h in holders]
    pairs = [[timer.timeit(20_000) / 400_000 for timer in timers] for _ in range(15)]
    return {"A namespace read": tuple(map(min, zip(*pairs, strict=True)))}
