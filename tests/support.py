import contextlib
import itertools
import os
import queue
import re
import shutil
import sqlite3
import subprocess
import sys
import threading
import time
from pathlib import Path

import grpc
import pytest
from google.protobuf.json_format import ParseDict
from grpc_health.v1 import health_pb2, health_pb2_grpc

from launchlink import Client
from launchlink.service import Service, ServiceThread
from launchlink.wire.dialer import CHANNEL_OPTIONS
from launchlink.wire.packing import unpack
from launchlink.wire.status import decode_error

ROOT = Path(__file__).parent.parent
LAUNCHLINK = [sys.executable, "-m", "launchlink"]
EXAMPLE_ENGINE = [sys.executable, str(ROOT / "examples" / "engine.py")]
PATIENCE = 30
_TURN = itertools.count()


class Served:
    """A real service that a test can stop and start. On etcd it is two replicas."""

    def __init__(self, folder, etcd_url=None, **options):
        names = ["service", "replica"] if etcd_url else ["service"]
        self.replicas = [f"unix:{folder}/{name}.sock" for name in names]
        self.address = ",".join(self.replicas)
        self.store = etcd_url or folder / "store.db"
        self._options = options
        self._running = contextlib.ExitStack()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        for address in self.replicas:
            service = Service(address, self.store, **self._options)
            self._running.enter_context(ServiceThread(service))

    def stop(self):
        self._running.close()

    def files(self):
        return list(self.store.parent.glob("store.db*"))

    def stored_bytes(self):
        """The files as they are, and all that is packed in them, unpacked."""
        # Through another process: closing the file in this one would drop SQLite's locks.
        content = subprocess.check_output(["cat", *self.files()])
        with contextlib.closing(sqlite3.connect(self.store)) as store:
            packed = store.execute("SELECT changes FROM engines UNION SELECT packed FROM fields")
            return content + b"".join(unpack(part) for (part,) in packed)


def until(condition, seconds=PATIENCE):
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
    return value


@contextlib.contextmanager
def process(command, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, **options}
    with subprocess.Popen(command, **options) as started:
        try:
            yield started
        finally:
            started.kill()


@contextlib.contextmanager
def service_process(folder, *options, listen=None, store=None, program=LAUNCHLINK):
    """A process with the `address` that it serves at, its `metrics` URL if any, and its `log`."""
    listen, store = listen or f"unix:{folder}/service.sock", store or folder / "store.db"
    with process([*program, "serve", "--listen", listen, "--store", store, *options]) as started:
        line = next((line for line in started.stderr if " loaded " not in line), "")
        assert "serving at" in line, line + started.stderr.read()
        started.address = re.search("serving at (.*), with", line)[1]
        started.metrics = line.partition("metrics at ")[2].strip().removesuffix("/metrics")
        started.log = []
        reader = threading.Thread(target=lambda: [started.log.append(x) for x in started.stderr])
        reader.start()
        try:
            yield started
        finally:
            started.kill()
            reader.join()


def status_of(pid, key):
    """A size from /proc, in bytes."""
    return int(re.search(rf"{key}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) << 10


@contextlib.contextmanager
def watching(address, name="", credentials=None, **options):
    """A function that gives the watch's next view or, given a condition, the next that meets it."""
    views = queue.Queue()
    client = Client(address, credentials=credentials)
    thread = threading.Thread(target=lambda: [views.put(v) for v in client.watch(name, **options)])
    thread.start()

    def next_view(condition=lambda view: True):
        while not condition(view := views.get(timeout=PATIENCE)):
            pass
        return view

    try:
        yield next_view
    finally:
        client.close()
        thread.join()


def call(address, method, token=None, request=None, **fields):
    """One bare call, as from a client in another language. Replicas take turns."""
    replicas = address.split(",")
    metadata = [("authorization", f"Bearer {token}")] if token else []
    with grpc.insecure_channel(replicas[next(_TURN) % len(replicas)], CHANNEL_OPTIONS) as channel:
        try:
            request = request or ParseDict(fields, method.request())
            answer = method.start(channel, request, PATIENCE, metadata)
            return list(answer) if method.streams else answer
        except grpc.RpcError as failure:
            raise decode_error(failure, address) from None


def health(address):
    with grpc.insecure_channel(address) as channel:
        answer = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
    return answer.ServingStatus.Name(answer.status)


def find_tool(name):
    return shutil.which(name, path=f"{ROOT}/.build/tools/bin:{os.environ['PATH']}")


def tool(name):
    """A program that `make tools` installs. Without it a test skips, or with ALL_TOOLS fails."""
    if not (found := find_tool(name)):
        (pytest.fail if os.environ.get("ALL_TOOLS") else pytest.skip)(f"needs {name}: make tools")
    return found
