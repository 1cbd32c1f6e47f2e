"""launchlink 0.1.0, installed from its commit, beside today's code."""

import contextlib
import json
import os
import subprocess
import sys
from dataclasses import replace

import pytest

from launchlink import Client, require
from launchlink.compare import view_from_json
from launchlink.service.stores import etcd as etcd_store
from launchlink.service.stores import sqlite as sqlite_store
from launchlink.testing import ScriptedEngine
from tests.etcd import Etcd
from tests.service.test_liveness import phases_until_a_silent_engine_is_lost
from tests.support import PATIENCE, ROOT, Served, process, service_process, until, watching

RELEASE = ROOT / ".build" / "release"
PYTHON = ["env", f"PYTHONPATH={RELEASE}", sys.executable]
OLD = [*PYTHON, "-m", "launchlink"]
OLD_ENGINE = [*PYTHON, "-m", "example_engine"]
DEAD_PODS = """if True:
    import sys
    from launchlink.testing import ScriptedEngine
    for number in range(90):
        env = {"LAUNCHLINK_ADDRESS": sys.argv[1], "LAUNCHLINK_ENGINE": f"prod/dead-{number}"}
        ScriptedEngine(env, flags={"number": number}).fail("no memory")
"""


@pytest.fixture(autouse=True)
def is_the_release():
    where = subprocess.check_output([*PYTHON, "-c", "import launchlink as l; print(l.__file__)"])
    assert where.decode().startswith(str(RELEASE)), "run `make test`, which installs it"


@pytest.fixture(params=["sqlite", "etcd"])
def store(request, folder):
    with Etcd(folder) if request.param == "etcd" else contextlib.nullcontext() as etcd:
        yield etcd and etcd.url


def old(address, command, *arguments):
    words = [*OLD, command, "--json", "--address", address, *arguments]
    return json.loads(subprocess.check_output(words, timeout=PATIENCE))


def as_released(view):
    """Without what is newer than the release."""
    return replace(view, node=None, attached_at=None, updated_at=None)


def test_its_engine_and_its_commands_work_with_todays_service(folder, store):
    with Served(folder, store, lease=2) as served, watching(served.address) as next_view:
        run = [*OLD, "run", "--address", served.address, "--name", "a", "--require", "page_size=32"]
        with process([*run, "--", *OLD_ENGINE]) as running:
            try:
                assert old(served.address, "wait", "a")["fields"]["page_size"] == 32
                next_view(lambda view: view.phase == "ready")
                served.stop()
                served.start()
                assert phases_until_a_silent_engine_is_lost(served.address, next_view) <= {"ready"}
            finally:
                running.terminate()
            assert running.wait(PATIENCE) == 0
        assert old(served.address, "get", "a")["phase"] == "stopped"


def test_its_client_reads_todays_engine(client):
    with ScriptedEngine(client.declare("a", require(page_size=8), source="s").env) as engine:
        engine.ready()
        engine.override("trainer", page_size=4)
        known = as_released(client.get("a"))
        assert view_from_json(old(client.address, "get", "a")) == known
    client.declare("b", source="s").exited(1)
    assert [view["phase"] for view in old(client.address, "list")] == ["stopped", "failed"]


def test_its_store_opens_whole_even_if_the_first_try_is_cut_short(folder, store, monkeypatch):
    def cut_short(original, after):
        def step(*arguments):
            if len(steps) == after:
                raise Cut
            steps.append(None)
            return original(*arguments)

        steps = []
        return step

    class Cut(Exception):
        pass

    with contextlib.ExitStack() as stack:
        service = stack.enter_context(service_process(folder, store=store, program=OLD))
        env = old(service.address, "declare", "prod", "--prefer", "page_size=32", "--snapshot")[
            "env"
        ]
        subprocess.run([*PYTHON, "-c", DEAD_PODS, service.address], check=True)
        stack.enter_context(process(OLD_ENGINE, env=os.environ | env))
        old(service.address, "wait", "prod")
        views = old(service.address, "list")
        declarations = old(service.address, "list", "--declarations")
        service.kill()
        service.wait()
        with monkeypatch.context() as patch, pytest.raises(Cut):
            patch.setattr(
                sqlite_store, "split_format_1", cut_short(sqlite_store.split_format_1, 50)
            )
            patch.setattr(etcd_store.keys, "encode", cut_short(etcd_store.keys.encode, 50))
            Served(folder, store).start()
        served = stack.enter_context(Served(folder, store))
        client = stack.enter_context(Client(served.address))
        until(lambda: client.get("prod").phase == "ready")
        assert [declared.to_json() for declared in client.declarations()] == [
            {**declared, "declared_at": None} for declared in declarations
        ]
        now = list(map(as_released, client.list()))
        # What it held enters the history when it is replaced.
        ScriptedEngine(
            env | {"LAUNCHLINK_ENGINE": "prod/dead-7", "LAUNCHLINK_ADDRESS": served.address}
        ).fail("again")
        client.withdraw("prod", source="cli")
        first, _, withdrawn = client.history("prod/dead-7")
        assert client.get(first.name, revision=first.revision).raw["number"] == 7
        assert withdrawn.replaced.prefer.keys() == {"page_size"}
    assert len(now) == 91
    assert now == [view_from_json({**view, "epoch": now[0].epoch}) for view in views]
