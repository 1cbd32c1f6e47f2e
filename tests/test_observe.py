"""An engine that only observes boots as if launchlink were not there."""

import os
import subprocess
import sys

import pytest

from launchlink import Client, InvalidInput, NotReady, NotTaken, Snapshot, prefer, require
from launchlink.testing import ScriptedEngine
from tests.commands import launchlink
from tests.support import EXAMPLE_ENGINE, PATIENCE, ROOT, Served, process, service_process, until

OBSERVE = {"LAUNCHLINK_MODE": "observe", "LAUNCHLINK_ENGINE": "prod/0"}
BRIEFLY = [*EXAMPLE_ENGINE, "--exit-when-ready"]


def observing(client, **env):
    return ScriptedEngine({**OBSERVE, "LAUNCHLINK_ADDRESS": client.address, **env})


def outcomes(client, name="prod/0"):
    return {receipt.field: receipt.outcome for receipt in client.get(name).receipts}


def test_it_takes_no_declaration_and_says_which_it_happens_to_meet(client):
    wants = require(page_size=1, typo=1), prefer(enable_gpu_memory_service=True), Snapshot()
    client.declare("prod", *wants, source="planner")
    with observing(client, LAUNCHLINK_EXPECT="nobody") as engine:
        engine.ready()
        view = client.get("prod/0")
        assert (view.mode, view.phase, view["enable_memory_saver"]) == ("observe", "ready", False)
        assert outcomes(client) == {
            "page_size": "applied",
            "typo": "rejected",
            "enable_gpu_memory_service": "overridden",
            "enable_memory_saver": "overridden",
        }
    assert [entry.source for entry in view.history] == ["default_page_size"]


@pytest.mark.parametrize("store", ["sqlite", "etcd"])
def test_nothing_is_too_late_for_it_and_its_receipts_follow(folder, request, store):
    url = request.getfixturevalue("etcd_url") if store == "etcd" else None
    with (
        Served(folder, url) as served,
        Client(served.address) as client,
        observing(client) as engine,
    ):
        engine.ready()
        for size, outcome in [(8, "overridden"), (1, "applied")] * 3:
            launch = client.declare("prod", require(page_size=size), source="planner")
            until(lambda outcome=outcome: outcomes(client) == {"page_size": outcome})
        view = client.get("prod/0")
        assert (view.declarations, view.stale, view.phase) == (
            (launch.declaration,),
            False,
            "ready",
        )
        launch.withdraw()
        until(lambda: outcomes(client) == {})


def test_it_boots_with_no_service_and_appears_once_there_is_one(folder):
    env = {**os.environ, **OBSERVE, "LAUNCHLINK_ADDRESS": f"unix:{folder}/service.sock"}
    with process(EXAMPLE_ENGINE, env=env) as engine:
        assert "no launchlink service answers" in engine.stderr.readline()
        with Served(folder) as served, Client(served.address) as client:
            assert client.ready("prod/0", timeout=PATIENCE).kv.page_size == 64
            engine.terminate()
            assert (engine.wait(PATIENCE), engine.stderr.read()) == (0, "")


def test_it_takes_a_suffix_rather_than_a_name_from_anybody(client):
    env = {"LAUNCHLINK_ADDRESS": client.address, "LAUNCHLINK_ENGINE": "prod/0"}
    with observing(client) as first, observing(client) as second, ScriptedEngine(env) as enforcing:
        first.ready()
        second.ready()
        enforcing.ready()
        views = client.ready_under("prod", 3, timeout=PATIENCE)
    assert [(v.name == "prod/0", v.mode) for v in views] == [
        (True, "enforce"),
        *[(False, "observe")] * 2,
    ]
    assert views[0].previous.failures == 0


@pytest.mark.parametrize(
    ("env", "line"),
    [
        ({"LAUNCHLINK_ENGINE": "prod/{POD_NAME}"}, "needs the variable POD_NAME"),
        ({"LAUNCHLINK_ADDRESS": "no-port"}, "bad address"),
        ({"LAUNCHLINK_ADDRESS": "unix:/no/such.sock"}, "no launchlink service answers"),
        ({"LAUNCHLINK_TOKEN": "not-a-known-token"}, "does not know this token"),
        ({"LAUNCHLINK_TOKEN_FILE": "/no/such/file"}, "cannot read the token file"),
        ({"PYTHONPATH": "BROKEN"}, "too old a gRPC"),
    ],
)
def test_whatever_is_wrong_it_serves_and_says_so_in_one_line(folder, env, line):
    (folder / "tokens").write_text(f"me engine * {'t' * 16}")
    (folder / "grpc.py").write_text("raise ImportError('too old a gRPC')")
    env = {key: value.replace("BROKEN", str(folder)) for key, value in env.items()}
    serve = "from examples.engine import *; print(Engine(PIPELINE, Args()).publish().memory.pages)"
    with service_process(folder, "--tokens", folder / "tokens") as service:
        env = {**os.environ, **OBSERVE, "LAUNCHLINK_ADDRESS": service.address, **env}
        ran = subprocess.run(
            [sys.executable, "-c", serve], env=env, cwd=ROOT, capture_output=True, text=True
        )
    (said,) = ran.stderr.splitlines()
    assert (ran.returncode, ran.stdout) == (0, "64\n") and line in said


def test_it_does_not_pass_for_an_engine_that_took_a_launchs_declaration(client):
    launch = client.declare("prod/0", require(page_size=32), source="s")
    with observing(client) as engine:
        engine.ready()
        with pytest.raises(NotReady):
            launch.ready(timeout=0.3)
        launchlink("run", "--name", "prod/0", "--", *BRIEFLY)
    with observing(client, **launch.env) as engine:
        engine.ready()
        with pytest.raises(NotTaken, match="only observes"):
            launch.ready(timeout=PATIENCE)


def test_a_misspelt_mode_does_not_pass_for_either(client):
    with pytest.raises(InvalidInput, match="enforce or observe"):
        observing(client, LAUNCHLINK_MODE="observ").ready()


def test_run_can_observe(client):
    client.declare("a", require(page_size=16), source="planner")
    launchlink(
        "run", "--observe", "--name", "a", "--require", "max_total_tokens=4096", "--", *BRIEFLY
    )
    assert outcomes(client, "a") == {"page_size": "overridden", "max_total_tokens": "applied"}
    assert "only observing" in launchlink("get", "a").stdout


@pytest.mark.parametrize("option", ["--address=unix:/no/such.sock", "--name={UNSET}", "--name=a"])
def test_run_then_starts_its_command_regardless_and_passes_on_its_status(option):
    launchlink("run", "--observe", option, "--", "sh", "-c", "exit 7", status=7)
    launchlink("run", "--observe", option, "--", "true")
