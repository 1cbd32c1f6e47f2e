import contextlib
import queue
import subprocess
import sys
import threading
import time
from pathlib import Path

import grpc
from google.protobuf.json_format import ParseDict

from launchlink import Client
from launchlink.service import Service, ServiceThread
from launchlink.wire import rpc
from launchlink.wire.status import decode_error

ROOT = Path(__file__).parent.parent
LAUNCHLINK = [sys.executable, "-m", "launchlink"]
EXAMPLE_ENGINE = [sys.executable, str(ROOT / "examples" / "engine.py")]
PATIENCE = 30


class Served:
    """A real service that a test can stop and start."""

    def __init__(self, folder, **options):
        self.address = f"unix:{folder}/service.sock"
        self.store = folder / "store.db"
        self._options = options

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        self._thread = ServiceThread(Service(self.address, self.store, **self._options))
        self._thread.__enter__()

    def stop(self):
        self._thread.__exit__()

    def files(self):
        return list(self.store.parent.glob("store.db*"))

    def stored_bytes(self):
        # Through another process: closing the file in this one would drop SQLite's locks.
        return subprocess.check_output(["cat", *self.files()])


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
def service_process(folder):
    address = f"unix:{folder}/service.sock"
    with process([*LAUNCHLINK, "serve", "--listen", address, "--store", folder / "store.db"]) as p:
        assert "serving at" in p.stderr.readline()
        p.address = address
        yield p


@contextlib.contextmanager
def watching(address, name="", **options):
    """A function that gives the watch's next view or, given a condition, the next that meets it."""
    views = queue.Queue()
    client = Client(address)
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


def call(address, method, **fields):
    """One bare call, as from a client in another language."""
    with grpc.insecure_channel(address, rpc.CHANNEL_OPTIONS) as channel:
        try:
            return method.start(channel, ParseDict(fields, method.request()), PATIENCE)
        except grpc.RpcError as failure:
            raise decode_error(failure, address) from None
