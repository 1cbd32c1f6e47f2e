"""Greedy callers against a service and a store with their default sizes, beside a modest caller."""

import contextlib
import os
import secrets
import statistics
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc

from benchmarks.sides import real_message
from launchlink import Client, Credentials, require
from launchlink.wire import rpc
from launchlink.wire.dialer import CHANNEL_OPTIONS
from tests.etcd import Etcd
from tests.support import ROOT, service_process, status_of

CALLERS = ("modest", "first", "second", "third")
_MEGABYTE = os.urandom(500_000).hex()


class Caller(Client):
    def __init__(self, address, caller):
        super().__init__(address, credentials=Credentials(token=caller * 8), timeout=120)
        self.caller = caller
        self._channel = grpc.insecure_channel(address, CHANNEL_OPTIONS)

    def boot(self, name, state, resolution=None):
        """Whether it had room."""
        engine = {"name": f"{self.caller}/{name}", "incarnation": secrets.token_hex(4)}
        report = rpc.REPORT.request(**engine, sequence=1, state=state, resolution=resolution)
        bearer = Credentials(token=self.caller * 8).metadata()
        try:
            rpc.ATTACH.start(self._channel, rpc.ATTACH.request(**engine), 120, bearer)
            rpc.REPORT.start(self._channel, report, 120, bearer)
        except grpc.RpcError as failure:
            assert "--capacity" in failure.details(), failure
            return False
        return True


def _large(phase):
    """In the summary, which is neither packed nor left in the store."""
    return {"phase": phase, "notices": [_MEGABYTE]}


def _grab(first, second, third):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: first.boot(f"small-{n}", {"phase": "PHASE_FAILED"}), range(26_000)))
        list(pool.map(lambda n: first.boot(f"large-{n}", _large("PHASE_FAILED")), range(2100)))
    for caller in (first, second, third):
        for _ in range(1000 if caller is first else 150):
            values = {key: os.urandom(60_000).hex() for key in "xy"}
            caller.declare(f"declared/{caller.caller}", require(**values), source="s")
    for caller in (first, second):
        assert not all(caller.boot(f"live-{n}", _large("PHASE_READY")) for n in range(500))


def _modest_step(modest, number):
    """A declaration and a failed boot with a real view."""
    start = time.monotonic()
    modest.declare("modest/next", require(page_size=number), source="s", force=True)
    assert modest.boot(number, {"phase": "PHASE_FAILED"}, real_message().resolution)
    return time.monotonic() - start


def greedy(store):
    """It fails if the modest caller is refused, or loses a record."""
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=ROOT / ".build")))
        etcd = stack.enter_context(Etcd(folder)) if store == "etcd" else None
        (folder / "tokens").write_text("".join(f"{c} launcher,engine * {c * 8}\n" for c in CALLERS))

        def serving():
            options = "--tokens", folder / "tokens", "--lease", "3600"
            return service_process(folder, *options, store=etcd and etcd.url)

        with serving() as service, ThreadPoolExecutor(1) as pool:
            modest, *others = (stack.enter_context(Caller(service.address, c)) for c in CALLERS)
            alone = [_modest_step(modest, number) for number in range(30)]
            beside, over = [], threading.Event()
            (grabbing := pool.submit(_grab, *others)).add_done_callback(lambda _: over.set())
            while not over.wait(0.5):
                beside.append(_modest_step(modest, 30 + len(beside)))
            grabbing.result()
            memory = status_of(service.pid, "VmHWM")
        start = time.monotonic()
        with serving() as service:
            restart = time.monotonic() - start
            assert len(modest.history("modest")) == 2 * (30 + len(beside))
            memory = max(memory, status_of(service.pid, "VmHWM"))
        files = sum(path.stat().st_size for path in folder.glob("store.db*"))
        size = etcd.call("Maintenance", "Status").dbSize if etcd else files
    return {
        f"Greedy callers on {store}: the store": (size, None),
        f"Greedy callers on {store}: the service's memory": (memory, None),
        f"Greedy callers on {store}: a restart": (restart, None),
        f"Greedy callers on {store}: another's boot": tuple(
            map(statistics.median, (beside, alone))
        ),
    }
