"""The faults. Each is healed when it returns, and gives what it excuses, if anything.

Here a sleep is the length of a fault, and not a wait for something.
"""

import contextlib
import resource
import shutil
import signal
import sqlite3
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

from launchlink import require
from tests.faults.fleet import BALLAST_TOKEN
from tests.support import until

STORE_LOST = "store lost"
ENGINES_SILENT = "engines silent"


def kill_service(fleet, chance):
    fleet.kill_replicas(chance.choice(list(fleet.replicas)))
    fleet.start_replicas()


def kill_leader(fleet, _):
    (leader,) = until(lambda: {fleet.etcd.leader()} - {None})
    fleet.etcd.kill(leader)
    fleet.await_recovery()
    fleet.etcd.start()


@contextlib.contextmanager
def frozen(process):
    process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        process.send_signal(signal.SIGCONT)


def freeze_engines(fleet, chance):
    seconds = chance.choice([1, 1, 12])  # The last outlasts a lease.
    with frozen(chance.choice(fleet.engines)):
        time.sleep(seconds)
    return ENGINES_SILENT if seconds > 1 else None


def held_gil(fleet, chance):
    """It excuses nothing, though it may outlast a lease."""
    before = len(fleet.events("released"))
    print(chance.choice([1, 1, 13]), file=chance.choice(fleet.engines).stdin, flush=True)
    until(lambda: len(fleet.events("released")) > before, 60)


def cut_connections(fleet, chance):
    for _ in range(chance.randint(1, 3)):
        time.sleep(chance.uniform(0, 0.3))
        chance.choice(fleet.proxies).cut()


def freeze_watcher(fleet, chance):
    with frozen(chance.choice(fleet.watchers)):
        time.sleep(chance.uniform(0.5, 2))


def freeze_replica(fleet, chance):
    with frozen(chance.choice(list(fleet.replicas.values()))):
        time.sleep(chance.uniform(3, 5))


def lagging_replica(fleet, _):
    """A read reaches it together with the writes that it has missed."""
    with (
        fleet.client(0) as ahead,
        fleet.client(0, BALLAST_TOKEN) as loader,
        fleet.client(1) as behind,
        ThreadPoolExecutor() as pool,
    ):
        for _ in range(3):
            behind.declarations("lag")
            with frozen(fleet.replicas[1]):
                for step in range(30):
                    loader.declare("ballast", require(x=f"{step:100000}"), source="faults")
                start, value = time.monotonic(), time.monotonic_ns()
                ahead.declare("lag", require(x=value), source="faults")
                facts = {"source": "faults", "value": value, "staged": True, "why": None}
                fleet.record("write", start, name="lag", outcome="done", **facts)
                start, reading = time.monotonic(), pool.submit(behind.declarations, "lag")
                time.sleep(0.05)
            found = sum(declared.require["x"] for declared in reading.result())
            fleet.record("read", start, name="lag", values={"faults": found})


def half_open(fleet, chance):
    with chance.choice(fleet.proxies).half_open():
        time.sleep(5.5)  # Callers give up after 4 s, and have written again by then.


def full_disk(fleet, chance):
    def set_full(full):
        if fleet.etcd:
            return fleet.etcd.set_full(full)
        limit = 1 if full else resource.RLIM_INFINITY
        return resource.prlimit(
            fleet.replicas[0].pid, resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY)
        )

    set_full(True)
    time.sleep(chance.uniform(0.5, 2))
    set_full(False)


def compaction(fleet, chance):
    """Of history that a replica has yet to see: its member restarts while it is frozen."""
    with frozen(chance.choice(list(fleet.replicas.values()))):
        fleet.etcd.kill()
        fleet.etcd.start()
        time.sleep(0.5)
        fleet.etcd.compact()


def older_copy(fleet, chance):
    backup = fleet.folder / "backup"
    if fleet.etcd:
        fleet.etcd.kill()
        subprocess.run(["cp", "-a", "--sparse=always", fleet.etcd.data, backup], check=True)
        fleet.etcd.start()
    else:
        with (
            contextlib.closing(sqlite3.connect(fleet.folder / "store.db")) as store,
            contextlib.closing(sqlite3.connect(backup)) as copy,
        ):
            store.backup(copy)
    fleet.await_recovery()
    time.sleep(chance.uniform(0.3, 1))
    return _replace_store(fleet, backup)


def empty_store(fleet, _):
    return _replace_store(fleet, None)


def _replace_store(fleet, backup):
    if fleet.etcd:
        fleet.etcd.kill()
        shutil.rmtree(path := fleet.etcd.data)
    else:
        fleet.kill_replicas()
        path = fleet.folder / "store.db"
        for ending in ("", "-wal", "-shm"):
            path.with_name(path.name + ending).unlink(missing_ok=True)
    if backup:
        backup.rename(path)
    fleet.etcd.start() if fleet.etcd else fleet.start_replicas()
    return STORE_LOST


KILLS = {"sqlite": [kill_service], "etcd": [kill_service, kill_leader]}
_OTHERS = [freeze_engines, freeze_watcher, half_open, full_disk, older_copy, empty_store]
_OTHERS += [held_gil, cut_connections]
ALL = {
    "sqlite": [*KILLS["sqlite"], *_OTHERS],
    "etcd": [*KILLS["etcd"], *_OTHERS, freeze_replica, lagging_replica, compaction],
}
