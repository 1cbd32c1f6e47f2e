"""The last release's engine, clients and service, each beside today's."""

import subprocess

import pytest

from launchlink import require
from launchlink.testing import ScriptedEngine
from tests.model.test_codecs import holds
from tests.released import LAST, PROGRAMS, TODAY
from tests.service.test_liveness import phases_until_a_silent_engine_is_lost
from tests.support import PATIENCE, process, service_process, watching

pytestmark = pytest.mark.long


@pytest.fixture(autouse=True, scope="module")
def installed():
    LAST.check_installed()


@pytest.mark.parametrize(
    ("service", "launcher", "engine"),
    [(TODAY, LAST, LAST), (TODAY, LAST, TODAY), (TODAY, TODAY, LAST), (LAST, TODAY, TODAY)],
    ids=str,
)
def test_a_launcher_in_python(folder, monkeypatch, service, launcher, engine):
    with service_process(folder, program=service.command) as served:
        monkeypatch.setenv("LAUNCHLINK_ADDRESS", served.address)
        program = [*launcher.python, PROGRAMS / "launcher.py", *engine.engine]
        subprocess.run(program, check=True, timeout=2 * PATIENCE)


@pytest.mark.parametrize(("service", "user"), [(TODAY, LAST), (LAST, TODAY)], ids=str)
def test_the_commands(folder, monkeypatch, service, user):
    with service_process(folder, program=service.command) as served:
        monkeypatch.setenv("LAUNCHLINK_ADDRESS", served.address)
        user.as_json("declare", "a", "--snapshot")
        run = [*user.command, "run", "--name", "a", "--require", "page_size=32", "--", *user.engine]
        with process(run) as running:
            try:
                view = user.as_json("wait", "a")
                assert (view["fields"]["page_size"], view["kv"]["total_blocks"]) == (32, 128)
                assert user.as_json("check")["ok"]
                (effect,) = user.as_json("declare", "a", "--dry-run", status=1)["effects"]
                assert "snapshot" in [change["field"] for change in effect["pending"]]
            finally:
                running.terminate()
            assert running.wait(PATIENCE) == 0
        assert [view["phase"] for view in user.as_json("list")] == ["stopped"]
        assert [entry["entry"] for entry in user.as_json("history")] == ["declaration", "engine"]


@pytest.mark.parametrize(
    ("before", "after", "engine", "store"),
    [(LAST, TODAY, LAST, "sqlite"), (LAST, TODAY, LAST, "etcd"), (LAST, LAST, TODAY, "sqlite")],
    ids=str,
)
def test_an_engine_stays_ready_while_its_service_is_replaced(
    request, folder, before, after, engine, store
):
    def serving(version):
        return service_process(folder, "--lease", "2", store=url, program=version.command)

    url = request.getfixturevalue("etcd_url") if store == "etcd" else None
    address = f"unix:{folder}/service.sock"
    variables = ["env", f"LAUNCHLINK_ADDRESS={address}", "LAUNCHLINK_ENGINE=a"]
    with (
        serving(before) as first,
        process([*variables, *engine.engine]),
        watching(address) as next_view,
    ):
        next_view(lambda view: view.phase == "ready")
        first.terminate()
        first.wait()
        with serving(after):
            assert phases_until_a_silent_engine_is_lost(address, next_view) <= {"ready"}


def test_its_client_reads_what_todays_does(client):
    with ScriptedEngine(client.declare("a", require(page_size=8), source="s").env) as engine:
        engine.ready()
        engine.override("trainer", page_size=4)
        assert holds(TODAY.as_json("get", "a"), LAST.as_json("get", "a"))
    client.declare("b", source="s").exited(1)
    assert [view["phase"] for view in LAST.as_json("list")] == ["stopped", "failed"]
