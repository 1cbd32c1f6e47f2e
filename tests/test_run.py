"""What `run` leaves alone, and how the service that it hosts stands up to its surroundings."""

import contextlib
import os
import shutil
import signal

import pytest

from launchlink import Client, prefer, require
from launchlink.testing import ScriptedEngine
from tests.commands import launchlink
from tests.support import EXAMPLE_ENGINE, LAUNCHLINK, PATIENCE, process, service_process, until

BRIEFLY = ["--", *EXAMPLE_ENGINE, "--exit-when-ready"]


@contextlib.contextmanager
def running(name, *options):
    command = [*LAUNCHLINK, "run", "--name", name, *options, "--", *EXAMPLE_ENGINE]
    with process(command, start_new_session=True) as run, Client() as client:
        try:
            run.view = client.ready(name, timeout=PATIENCE)
            yield run
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(run.pid, signal.SIGKILL)


def test_a_standing_declaration_of_the_same_file_stays(client, folder):
    file = folder / "f.yaml"
    file.write_text("source: planner\nfeatures: [fpm]\nrequire: {page_size: 32, load_format: x}")
    launchlink("declare", "a", "-f", file)
    standing = client.declarations()
    launchlink("run", "--name", "a", "-f", file, *BRIEFLY)
    assert client.declarations() == standing
    assert {receipt.outcome for receipt in client.get("a").receipts} == {"applied"}


@pytest.mark.parametrize(("name", "source"), [("k", "planner"), ("k/a", "run")])
def test_a_conflict_with_a_standing_declaration_starts_nothing(client, name, source):
    launch = client.declare(name, require(page_size=32), source=source)
    refused = launchlink("run", "--name", "k/a", "--require", "page_size=64", *BRIEFLY, status=1)
    assert f"page_size is 64 for run at k/a but 32 for {source}" in refused.stderr
    assert (client.declarations(), client.list()) == ([launch.declaration], [])


def test_it_binds_no_other_engine_and_after_a_kill_blocks_nobody(client):
    def page_size_below():
        env = {"LAUNCHLINK_ADDRESS": client.address, "LAUNCHLINK_ENGINE": "k/a/other"}
        with ScriptedEngine(env) as other:
            other.ready()
        return client.get("k/a/other")["page_size"]

    with running("k/a", "--require", "page_size=32") as run:
        assert (run.view["page_size"], run.view.stale, page_size_below()) == (32, False, 1)
        assert run.view.launch_declaration.to_json()["require"] == {"page_size": 32}
    client.declare("k", require(page_size=16), source="planner", next_start=True)
    assert page_size_below() == 16


def test_it_opens_no_field_to_other_launchers(client):
    client.declare("a", require(load_format="theirs"), source="remote")
    refused = launchlink("run", "--name", "a", "--prefer", "load_format=mine", *BRIEFLY, status=1)
    assert "must name load_format in LAUNCHLINK_ALLOW" in refused.stderr


def test_an_engine_that_does_not_get_the_declaration_stops(client):
    filtered = ["--", "env", "-u", "LAUNCHLINK_DECLARATION", "LAUNCHLINK_TIMEOUT=0", *BRIEFLY[1:]]
    refused = launchlink("run", "--name", "a", "--fpm", *filtered, status=1)
    assert "sets LAUNCHLINK_DECLARATION: pass that on" in refused.stderr
    assert client.get("a").reason == "exited with status 1 before it attached"


@pytest.mark.parametrize("flags", [[], ["--exit-when-ready"]])
def test_so_does_one_that_was_not_told_to_expect_it_either(client, flags):
    filtered = ["env", "-u", "LAUNCHLINK_DECLARATION", "-u", "LAUNCHLINK_EXPECT", *EXAMPLE_ENGINE]
    refused = launchlink("run", "--name", "a", "--fpm", "--", *filtered, *flags, status=1)
    assert "the engine started without the declaration" in refused.stderr


def test_the_engine_still_waits_for_the_operators_sources(client, monkeypatch):
    monkeypatch.setenv("LAUNCHLINK_EXPECT", "planner")
    monkeypatch.setenv("LAUNCHLINK_TIMEOUT", "0")
    assert "from planner" in launchlink("run", "--name", "a", "--fpm", *BRIEFLY, status=1).stderr
    client.declare("a", prefer(page_size=16), source="planner")
    launchlink("run", "--name", "a", "--fpm", *BRIEFLY)


def test_other_runs_go_on_while_the_host_is_suspended():
    with running("host") as host:
        os.killpg(host.pid, signal.SIGSTOP)
        launchlink("run", "--fpm", *BRIEFLY)


def test_other_runs_go_on_after_the_sockets_folder_is_removed(folder, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(folder / "state"))
    with running("host") as host:
        shutil.rmtree(folder / "launchlink")
        with running("heir") as heir, Client() as client:
            assert client.get("host").incarnation == host.view.incarnation
            host.kill()
            launchlink("run", "--fpm", *BRIEFLY)
            assert client.get("heir").incarnation == heir.view.incarnation


def test_the_hosted_service_goes_with_a_run_that_is_killed(folder):
    with running("host") as host:
        host.kill()
        until(lambda: not (folder / "launchlink" / "launchlink.sock").exists())


def test_serve_listens_again_after_its_socket_is_removed(folder):
    with service_process(folder, listen=f"unix:{folder}/run/socket") as service:
        shutil.rmtree(folder / "run")
        with Client(service.address) as client:
            assert client.list() == []


def test_its_declaration_shows_no_secret_of_the_engines(client):
    key = "0123-not-for-the-view"
    launchlink(
        "run", "--name", "a", "--require", f"load_format=v-{key}", *BRIEFLY, "--api-key", key
    )
    view = client.get("a")
    assert view.receipts[0].outcome == "applied"
    assert key not in str(view.to_json())


def test_it_passes_on_a_signal_that_another_of_its_threads_takes():
    """As any thread may, when a suspended job is told to end."""
    with running("host") as host:
        threads = {int(thread) for thread in os.listdir(f"/proc/{host.pid}/task")}
        os.kill(min(threads - {host.pid}), signal.SIGTERM)  # Linux prefers the thread it is given.
        assert host.wait(timeout=10) == 0


def test_beside_a_service_it_needs_no_folder_for_a_store(folder, monkeypatch):
    with service_process(folder, listen=f"unix:{folder}/launchlink/launchlink.sock"):
        (folder / "file").touch()
        monkeypatch.setenv("XDG_STATE_HOME", str(folder / "file" / "state"))
        launchlink("run", "--fpm", *BRIEFLY)
