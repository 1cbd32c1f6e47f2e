import contextlib
import os
import resource
import sqlite3
import stat
import time
from pathlib import Path

import pytest

from launchlink import Client, InvalidInput, ServiceError, require
from launchlink.service import Service, ServiceThread
from launchlink.testing import ScriptedEngine
from launchlink.wire import rpc
from tests.support import Served, call, health, service_process, until, watching


def test_an_acknowledged_write_survives_a_kill(folder):
    with service_process(folder) as service, Client(service.address) as client:
        launch = client.declare("a", require(x=2**70, y=b"\0"), source="s")
    with service_process(folder) as service, Client(service.address) as client:
        assert client.declarations() == [launch.declaration]
        later = client.declare("b", source="s")
    assert (later.epoch, later.revision) == (launch.epoch, launch.revision + 1)


def test_views_survive_a_restart_unchanged(served, client):
    with ScriptedEngine(client.declare("a", require(page_size=8), source="s").env) as engine:
        engine.ready()
        before = client.get("a")
        served.stop()
        served.start()
        assert client.get("a") == before


def test_a_write_that_fails_is_refused_and_leaves_nothing(folder):
    with service_process(folder) as service, Client(service.address) as client:
        limit = resource.prlimit(service.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(service.pid, resource.RLIMIT_FSIZE, (60_000, limit[1]))
        with pytest.raises(ServiceError, match="cannot write"):
            client.declare("a", require(x="x" * 100_000), source="s")
        assert client.declarations() == []
        resource.prlimit(service.pid, resource.RLIMIT_FSIZE, (1, limit[1]))
        with pytest.raises(ServiceError, match="cannot write"):
            client.declare("a", source="s")
        until(lambda: health(service.address) == "NOT_SERVING")
        assert client.list() == []
        resource.prlimit(service.pid, resource.RLIMIT_FSIZE, limit)
        until(lambda: health(service.address) == "SERVING")
        launch = client.declare("b", source="s")
    with Served(folder) as served, Client(served.address) as client:
        assert client.declarations() == [launch.declaration]


def test_a_refused_secret_does_not_reach_the_store(served):
    sent = {"name": "a", "source": "s", "require": {"api_key": {"text_value": "S3CRET"}}}
    with pytest.raises(InvalidInput, match="secret"):
        call(served.address, rpc.DECLARE, declaration=sent)
    assert b"S3CRET" not in served.stored_bytes()


@pytest.mark.parametrize("restored", [["store.db"], ["store.db", "store.db.lock"]])
def test_an_older_copy_begins_a_new_epoch_and_its_outdated_engine_gives_way(
    served, client, folder, restored
):
    launch = client.declare("a", source="s")
    with ScriptedEngine(launch.env) as outdated:
        outdated.ready()
        served.stop()
        backup = {name: (folder / name).read_bytes() for name in restored}
        taken = time.time()
        served.start()
    with ScriptedEngine(launch.env) as engine, watching(served.address) as next_view:
        engine.ready()
        before = next_view(lambda view: view.phase == "ready")
        assert before.epoch == launch.epoch
        served.stop()
        until(lambda: time.time() > taken + 3 or len(restored) == 1)  # No backup is that fresh.
        for name, content in backup.items():
            (folder / name).write_bytes(content)
        served.start()
        after = next_view(
            lambda view: (view.incarnation, view.phase) == (before.incarnation, "ready")
        )
    assert after.epoch != before.epoch


def test_a_chmod_of_the_lock_file_begins_no_epoch(served, client, folder):
    before = client.declare("a", source="s")
    served.stop()
    lock = folder / "store.db.lock"
    until(lambda: lock.chmod(0o640) or lock.stat().st_ctime > lock.stat().st_mtime + 3)
    served.start()
    assert client.declare("b", source="s").epoch == before.epoch


def test_churn_does_not_grow_the_store_past_its_share(folder):
    def pages_after_churn(batch):
        for number in range(50):
            engine = {"name": f"team/pod-{batch}-{number}", "incarnation": "one"}
            fields = {"fields": {"x": {"raw": {"text_value": os.urandom(15_000).hex()}}}}
            call(served.address, rpc.ATTACH, **engine)
            call(served.address, rpc.REPORT, **engine, sequence=1, state=over, resolution=fields)
        until(lambda: not client.list())
        return execute(served.store, "PRAGMA page_count")[0]

    over = {"phase": "PHASE_STOPPED"}
    with (
        Served(folder, lease=0.5, retention=0, capacity=1) as served,
        Client(served.address) as client,
    ):
        pages = [pages_after_churn(batch) for batch in range(4)]
    assert pages[-1] * 4096 < 1 << 20


def execute(path, statement):
    with contextlib.closing(sqlite3.connect(path)) as database:
        return database.execute(statement).fetchone()


@pytest.mark.parametrize(
    ("prepare", "message"),
    [
        (lambda path: path.write_text("my notes\n" * 100), "not a database"),
        (lambda path: path.write_text("x"), "not a"),
        (lambda path: execute(path, "CREATE TABLE theirs (x)"), "another program's"),
    ],
)
def test_a_store_that_is_not_ours_is_refused_untouched(folder, prepare, message):
    served = Served(folder)
    prepare(served.store)
    before = served.store.read_bytes()
    with pytest.raises(ServiceError, match=message):
        served.start()
    assert served.files() == [served.store]
    assert served.store.read_bytes() == before


def test_the_store_is_versioned_and_a_newer_one_is_refused(served):
    served.stop()
    assert execute(served.store, "PRAGMA journal_mode") == ("wal",)
    execute(served.store, "PRAGMA user_version = 99")
    with pytest.raises(ServiceError, match="format 99"):
        served.start()


def test_a_second_service_on_one_store_is_refused(served, folder):
    second = ServiceThread(Service(f"unix:{folder}/other.sock", served.store))
    with pytest.raises(ServiceError, match="another service is using"):
        second.__enter__()


def test_only_the_user_can_open_the_socket_and_the_store(served):
    for path in (Path(served.address.removeprefix("unix:")), *served.files()):
        assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_a_store_of_format_1_opens_whole(folder):
    served = Served(folder)
    with contextlib.closing(sqlite3.connect(served.store)) as database:
        database.executescript((Path(__file__).parent / "stores" / "format-1.sql").read_text())
    with served, Client(served.address) as client:
        (declaration,) = client.declarations()
        call(served.address, rpc.RENEW, name="prod/0", incarnation=client.get("prod/0").incarnation)
        view = client.get("prod/0")
    assert (declaration.name, declaration.require) == ("prod", {"page_size": 16})
    assert [feature.kind for feature in declaration.features] == ["snapshot"]
    assert (view.phase, view.kv.page_size, view.raw["page_size"]) == ("ready", 16, 32)
    assert [(r.field, r.outcome, r.replaced) for r in view.receipts] == [
        ("page_size", "applied", 32),
        ("enable_memory_saver", "applied", None),
    ]
