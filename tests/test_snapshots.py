"""Checkpoint and restore, with fork standing in for CRIU: one memory image, many copies."""

import contextlib
import os
import signal
import subprocess
import sys

import pytest

from launchlink import Client, Snapshot, require
from launchlink.wire import rpc
from tests.support import PATIENCE, ROOT, Served, call, process, until


@contextlib.contextmanager
def snapshot(launch):
    env = {**os.environ, **launch.env, "LAUNCHLINK_ENGINE": "prod/{POD_NAME}", "POD_NAME": "origin"}
    command = [sys.executable, "-m", "tests.snapshot_engine"]
    with process(
        command, env=env, cwd=ROOT, stdin=subprocess.PIPE, start_new_session=True
    ) as image:
        assert image.stdout.readline() == "checkpointed\n"

        def restore(pod):
            print(pod, file=image.stdin, flush=True)
            assert image.stdout.readline() == "serving\n"

        try:
            yield restore
        finally:
            os.killpg(image.pid, signal.SIGTERM)
            image.wait(PATIENCE)


@pytest.fixture
def launch(client):
    return client.declare("prod", Snapshot(), require(page_size=16), source="s")


def test_one_snapshot_restored_twice_is_two_incarnations_under_two_names(client, launch):
    with snapshot(launch) as restore:
        origin = client.get("prod/origin")
        assert (origin.phase, origin.detached, origin.kv) == ("standby", True, None)
        restore("a")
        client.ready("prod/a", timeout=PATIENCE)
        restore("a")
        first, second = client.ready_under("prod", 2, timeout=PATIENCE)
        for copy in (first, second):  # Each hears its own child, and only that.
            history = until(lambda c=copy: client.get(c.name).explain("weight_version").steps[1:])
            assert len(history) == 1
    assert (first.name, second.name) == ("prod/a", f"prod/a-{second.incarnation[:8]}")
    assert len({origin.incarnation, first.incarnation, second.incarnation}) == 3
    assert first.kv.sources[0].endpoint == "tcp://a:5557"
    assert (first.receipts, first.stale) == (origin.receipts, False)


def test_nothing_is_too_late_for_a_snapshot_and_its_copies_say_what_they_booted_with(
    client, launch
):
    with snapshot(launch) as restore:
        client.declare("prod", Snapshot(), require(page_size=32), source="s")
        restore("origin")
        view = client.ready("prod/origin", timeout=PATIENCE)
    assert (view.stale, view["page_size"], view.receipts[0].declared) == (True, 16, 16)
    assert view.previous.failures == 0


def test_the_same_declaration_under_the_new_pods_name_is_not_stale(client):
    with snapshot(client.declare("prod/origin", Snapshot(), source="s")) as restore:
        today = client.declare("prod/a", Snapshot(), source="s")
        restore("a")
        assert not today.ready(timeout=PATIENCE).stale
        client.declare("prod/a", Snapshot(), source="s")


def test_a_restore_does_not_wait_for_the_service(client, served, launch):
    with snapshot(launch) as restore:
        served.stop()
        restore("a")
        served.start()
        assert client.ready("prod/a", timeout=PATIENCE).kv.page_size == 16


def test_a_snapshot_outlasts_an_ordinary_lease_but_not_its_own(folder, monkeypatch):
    with Served(folder, lease=0.4) as served, Client(served.address) as client:
        with snapshot(client.declare("prod", source="s")):
            until(lambda: client.get("prod/origin").detached)
            call(served.address, rpc.ATTACH, name="other", incarnation="silent")
            until(lambda: client.get("other").phase == "lost")
            assert client.get("prod/origin").phase == "standby"
            monkeypatch.setattr("launchlink.service.state.leases.DETACHED", 1)
            until(lambda: client.get("prod/origin").phase == "lost")
        until(lambda: client.get("prod/origin").phase == "stopped")
