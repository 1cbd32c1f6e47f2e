"""Kills, crash loops, dead pods, floods and herds. Those that grow are measured at two sizes."""

import asyncio
import contextlib
import dataclasses
import os
import sqlite3
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

import grpc

from benchmarks.against_etcd import serving
from benchmarks.clients import clients
from benchmarks.growth import cpu_of
from benchmarks.sides import CREDENTIALS, TOKEN, Launchlink, parts_of, real_reporter, real_view
from launchlink import AsyncClient, Client, Phase, require
from launchlink.wire import rpc
from launchlink.wire.dialer import CHANNEL_OPTIONS
from launchlink.wire.v1 import service_pb2 as pb
from tests.etcd import Etcd, free_port
from tests.support import EXAMPLE_ENGINE, ROOT, process, status_of, until, watching


def _client(address):
    return Client(address, credentials=CREDENTIALS, timeout=120)


def _environment(address, name):
    names = {"ADDRESS": address, "ENGINE": name, "TOKEN": CREDENTIALS.token}
    return os.environ | {f"LAUNCHLINK_{key}": value for key, value in names.items()}


def kill():
    with (
        serving(Launchlink) as (address, _),
        watching(address, credentials=CREDENTIALS) as next_view,
        process(EXAMPLE_ENGINE, env=_environment(address, "killed")) as engine,
    ):
        next_view(lambda view: view.phase == "ready")
        start = time.monotonic()
        engine.kill()
        next_view(lambda view: view.phase == "lost")
        return {"A killed engine, until a watcher knows": (time.monotonic() - start, None)}


def stored_size():
    with tempfile.TemporaryDirectory() as folder, Launchlink.server(Path(folder)) as (address, _):
        with Launchlink.reporter(address, False):
            pass
        with contextlib.closing(sqlite3.connect(Path(folder, "store.db"))) as store:
            sizes = "length(view) + length(changes) + length(packed)"
            (size,) = store.execute(f"SELECT {sizes} FROM engines NATURAL JOIN fields").fetchone()
    return {"A real view in the store": (size, None)}


def declaration_above_many():
    async def declare_below(address, numbers):
        async with AsyncClient(address, credentials=CREDENTIALS, timeout=60) as client:
            for number in numbers:
                await client.declare(f"top/{number}", require(x=1, y=number), source="each")

    spent = {}
    with serving(Launchlink) as (address, pid), _client(address) as client:
        for before, size in pairwise((0, 400, 4000)):
            asyncio.run(declare_below(address, range(before, size)))
            start = cpu_of(pid)
            for step in range(5):
                client.declare("top", require(x=1, z=size + step), source="above")
            spent[size] = (cpu_of(pid) - start) / 5 / size
    return {"A declaration above 4,000: CPU for each": (spent[4000], spent[400])}


def _fail(address, boots):
    """Each boot attaches, reports the real view, and fails. `boots` are names and incarnations."""
    reports = (Launchlink.encoded()[0], Launchlink.encoded(Phase.FAILED)[1])
    numbered = [
        r + pb.SessionRequest(sequence=n).SerializeToString() for n, r in enumerate(reports, 1)
    ]
    with grpc.insecure_channel(address, CHANNEL_OPTIONS) as channel:
        session = channel.stream_stream(rpc.SESSION.path, None, pb.SessionResponse.FromString)
        for name, incarnation in boots:
            identity = {"name": name, "incarnation": incarnation}
            rpc.ATTACH.start(channel, pb.AttachRequest(**identity), 60, TOKEN)
            hello = pb.SessionRequest(**identity).SerializeToString()
            answers = session(iter([hello, *numbered]), metadata=TOKEN)
            assert [answer.sequence for answer in answers] == [0, 1, 2]


def dead_pods():
    wait = [sys.executable, "-m", "launchlink", "wait", "bench", "--count", "1"]
    found = []
    with serving(Launchlink) as (address, pid):
        _fail(address, [("bench/warm-up", str(number)) for number in range(100)])
        empty = status_of(pid, "VmRSS")
        for before, size in pairwise((0, 800, 8000)):
            _fail(address, [(f"bench/dead/{n}", "one") for n in range(before, size)])
            memory = (status_of(pid, "VmRSS") - empty) / size
            env = _environment(address, "bench/live")
            with process(EXAMPLE_ENGINE, env=env), process(wait, env=env) as waiting:
                peak = 0
                with contextlib.suppress(TypeError):  # It has ended, and has no memory to show.
                    while True:
                        peak = status_of(waiting.pid, "VmHWM")
                        time.sleep(0.005)
                assert waiting.wait() == 0 and len(waiting.stderr.readlines()) < 10
            found.append((memory, peak))
    names = ("8,000 dead pods: memory for each", "8,000 dead pods: memory of a wait")
    return {name: (large, small) for name, small, large in zip(names, *found, strict=True)}


@contextlib.contextmanager
def _etcd():
    with tempfile.TemporaryDirectory(dir=ROOT / ".build") as folder, Etcd(Path(folder)) as etcd:
        yield etcd


def crash_loop():
    figures = {}
    with _etcd() as etcd, serving(Launchlink, store=etcd.url) as (address, _):
        for before, size in pairwise((0, 2000, 20_000)):
            _fail(address, [("bench/0", str(n)) for n in range(before, size)])
            used = etcd.call("Maintenance", "Status").dbSize
            figures[f"etcd after {size:,} boots of one name"] = used, None
    return figures


@contextlib.contextmanager
def _busy_host():
    with contextlib.ExitStack() as stack:
        for _ in range(os.cpu_count()):
            stack.enter_context(process([sys.executable, "-c", "while True: pass"]))
        yield


def herd(store, size):
    """It fails if an engine does not boot, or a watcher sees any lost."""
    listen, seen, latest = f"127.0.0.1:{free_port()}", set(), {}

    def watch():
        for view in watcher.watch(summary=True):
            seen.add(view.phase)
            latest[view.name] = view.reason

    def await_all(step):
        until(lambda: Phase.LOST in seen or list(latest.values()).count(step) == size, 300)
        assert Phase.LOST not in seen and Phase.STOPPED not in seen, seen

    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=ROOT / ".build")))
        where = {
            "listen": listen,
            "store": stack.enter_context(_etcd()).url if store == "etcd" else None,
        }
        tell, done = stack.enter_context(clients(_herd, size, listen, spread=8))
        done()
        stack.enter_context(_busy_host())
        with Launchlink.server(folder, **where):
            watcher = stack.enter_context(_client(listen))
            threading.Thread(target=watch, daemon=True).start()
            start = time.monotonic()
            tell("booted")
            assert not (errors := done()), errors[:3]
            await_all("booted")
            booting = time.monotonic() - start
        start = time.monotonic()
        with Launchlink.server(folder, **where), _client(listen) as client:
            assert [view.phase for view in client.list(summary=True)] == ["ready"] * size
            returning = time.monotonic() - start
            tell("restarted")
            assert done() == []
            await_all("restarted")
    return booting / size, returning / size


def herds(store):
    small, large = herd(store, 200), herd(store, 2000)
    names = [f"2,000 at once on {store}: {what} for each" for what in ("boot", "return")]
    return dict(zip(names, zip(large, small, strict=True), strict=True))


async def _herd(pipe, share, address):
    """Real connections of engines, each on its own threads. Answers with the errors."""
    state, resolution = parts_of(real_view())
    engines = [real_reporter(address, f"bench/{n}") for n in share]

    def act(engine, step):
        if step == "booted":
            engine.attach()
            engine.start()
        engine.report(dataclasses.replace(state, reason=step), resolution)

    pipe.send([])
    while step := pipe.recv():
        with ThreadPoolExecutor(len(engines)) as pool:
            acting = [pool.submit(act, engine, step) for engine in engines]
        pipe.send([repr(error) for act_ in acting if (error := act_.exception())])
