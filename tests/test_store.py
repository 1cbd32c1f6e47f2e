import contextlib
import resource
import sqlite3
import stat
from pathlib import Path

import pytest

from launchlink import Client, ServiceError, require
from launchlink.service import Service, ServiceThread
from launchlink.testing import ScriptedEngine
from tests.support import Served, service_process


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
        resource.prlimit(service.pid, resource.RLIMIT_FSIZE, limit)
        launch = client.declare("b", source="s")
    with Served(folder) as served, Client(served.address) as client:
        assert client.declarations() == [launch.declaration]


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
        view = client.get("prod/0")
    assert (declaration.name, declaration.require) == ("prod", {"page_size": 16})
    assert [feature.kind for feature in declaration.features] == ["snapshot"]
    assert (view.phase, view.kv.page_size, view.raw["page_size"]) == ("ready", 16, 32)
    assert [(r.field, r.outcome, r.replaced) for r in view.receipts] == [
        ("page_size", "applied", 32),
        ("enable_memory_saver", "applied", None),
    ]
