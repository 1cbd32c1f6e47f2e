import json
import re
import signal
import subprocess
import sys

import pytest

from launchlink import Client, require
from launchlink.testing import ScriptedEngine
from tests.commands import as_json, at_terminal, launchlink
from tests.support import EXAMPLE_ENGINE, LAUNCHLINK, PATIENCE, ROOT, process, until

BRIEFLY = [*EXAMPLE_ENGINE, "--exit-when-ready"]


def test_declare_list_and_withdraw(client):
    declared = as_json("declare", "a", "--fpm", "--require", "page-size=64", "--prefer", "v=1.10")
    assert (declared["require"], declared["prefer"]) == ({"page_size": 64}, {"v": "1.10"})
    assert declared["env"]["LAUNCHLINK_EXPECT"] == "cli"
    assert json.loads(launchlink("list", "--declarations").stdout)["require"] == {"page_size": 64}
    refused = launchlink("declare", "a", "--source", "x", "--require", "page_size=1", status=1)
    assert "page_size is 1 for x at a but 64 for cli at a" in refused.stderr
    assert "these do: cli" in launchlink("withdraw", "a", "--source", "x").stdout
    assert as_json("withdraw", "a")["removed"]
    assert client.declarations() == []


def test_run_declares_reads_types_and_withdraws(client):
    declared = ["--require", "weight_version=1.10", "--prefer", "page-size=7", "--snapshot"]
    declared += ["--require", "load_format=mine"]
    with process([*LAUNCHLINK, "run", "--name", "demo/0", *declared, "--", *EXAMPLE_ENGINE]) as run:
        view = as_json("wait", "demo/0")
        assert view == as_json("get", "demo/0") == as_json("list")[0]
        story = launchlink("explain", "demo/0", "page-size").stdout
        shown = at_terminal("list")
        launchlink("declare", "demo", "--fpm", status=1)
        run.terminate()
        assert run.wait(PATIENCE) == 0
        assert "demo/0: ready, page_size 64" in run.stderr.read()
    assert (view["phase"], view["kv"]["page_size"], view["raw"]["page_size"]) == ("ready", 64, None)
    assert (view["fields"]["weight_version"], view["fields"]["load_format"]) == ("1.10", "mine")
    receipt = {"source": "run", "field": "page_size", "outcome": "overridden", "declared": 7}
    receipt |= {"effective": 64, "by": "paged_backend_needs_16"}
    assert receipt.items() <= view["receipts"][0].items()
    assert story.splitlines()[:4] == [
        "page_size = 64",
        "  1. null  default",
        "  2. 7     run (prefer)",
        "  3. 64    paged_backend_needs_16 (engine)",
    ]
    assert "3 applied, 1 overridden" in shown
    assert client.declarations() == []


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        (["--", "true"], 1, "launchlink is installed in the engine's own Python environment"),
        (["--", "sh", "-c", "exit 7"], 7, "no engine had attached"),
        (["--", "sh", "-c", "kill -9 $$"], 137, "no engine had attached"),
        (["--", "no-such-command"], 127, "cannot run no-such-command"),
        (["--prefer", "pagesize=1", "--", *BRIEFLY], 1, "did you mean page_size?"),
        (["--require", "page_size=many", "--", *BRIEFLY], 1, "expected an integer"),
    ],
)
def test_run_fails_and_says_why(client, command, status, message):
    assert message in launchlink("run", *command, status=status).stderr
    assert client.declarations() == []


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGHUP, 129)])
def test_run_passes_signals_on_and_reports_the_exit(client, number, status):
    # `run` leaves an ignored signal ignored, and tests in the background inherit some.
    command = ["env", "--default-signal", *LAUNCHLINK, "run", "--name", "a", "--", *EXAMPLE_ENGINE]
    with process(command, start_new_session=True) as run:
        client.ready("a", timeout=PATIENCE)
        run.send_signal(number)
        assert run.wait(PATIENCE) == status
    assert client.get("a").phase.ended


def test_a_second_run_of_one_name_leaves_the_first_alone(client):
    with process([*LAUNCHLINK, "run", "--name", "a", "--fpm", "--", *EXAMPLE_ENGINE]) as first:
        before = client.ready("a", timeout=PATIENCE)
        second = launchlink("run", "--name", "a", "--fpm", "--", *BRIEFLY, status=1)
        assert "name in use" in second.stderr
        assert client.get("a") == before
        first.terminate()
        first.wait(PATIENCE)


def test_runs_side_by_side_hand_the_service_over():
    def run(name, size):
        declared = ["--name", name, "--require", f"page_size={size}"]
        return process([*LAUNCHLINK, "run", *declared, "--", *EXAMPLE_ENGINE])

    with run("a", 16) as host, Client() as client:
        client.ready("a", timeout=PATIENCE)
        with run("b", 32) as heir:
            before = client.ready("b", timeout=PATIENCE)
            host.terminate()
            assert host.wait(PATIENCE) == 0
            assert client.get("b") == before
            assert client.get("a").phase == "stopped"
            heir.terminate()
            assert heir.wait(PATIENCE) == 0
    assert "no launchlink service answers" in launchlink("list", status=1).stderr


def test_runs_that_start_together_all_succeed():
    runs = [subprocess.Popen([*LAUNCHLINK, "run", "--fpm", "--", *BRIEFLY]) for _ in range(4)]
    assert [run.wait(60) for run in runs] == [0] * 4


def test_wait_fails_with_the_engines_reason_or_says_what_to_check(client):
    assert "SGLANG_PLUGINS" in launchlink("wait", "a", "--timeout", "0.3", status=1).stderr
    engine = ScriptedEngine(client.declare("a", source="s").env)
    engine.resolve()
    with process([*LAUNCHLINK, "wait", "a"]) as wait:
        until(lambda: "a: resolved" in wait.stderr.readline())
        engine.fail("out of memory")
        assert wait.wait(PATIENCE) == 1
        assert "error: a failed: out of memory" in wait.stderr.read()


def test_watch_prints_a_line_for_each_change_and_ends_quietly_on_a_closed_pipe(client):
    with ScriptedEngine(client.declare("a", require(page_size=8), source="s").env) as engine:
        engine.resolve()
        with process([*LAUNCHLINK, "watch", "--json"]) as watch:
            assert json.loads(watch.stdout.readline())["kv"] is None
            engine.ready()
            assert json.loads(watch.stdout.readline())["kv"]["page_size"] == 8
            watch.stdout.close()
            engine.standby()
            watch.wait(PATIENCE)
            assert watch.stderr.read() == ""


def test_an_engines_text_cannot_drive_the_terminal(client):
    engine = ScriptedEngine(client.declare("a", source="s").env, flags={"x": "\x9b2J[red]"})
    engine.fail("\x1b[2J\x07gone\n[bold]")
    shown = launchlink("get", "a").stdout + at_terminal("list", TERM="dumb")
    assert r"\x07gone\n[bold]" in shown
    assert not {"\x07", "\x1b", "\x9b"} & set(shown)


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["get", "a//b"], 2, "bad name"),
        (["get", "nobody"], 1, "no engine named nobody"),
        (["declare", "a", "--require", "page_size"], 2, "FIELD=VALUE"),
        (["declare", "a", "--require", "x=1", "--require", "x=2"], 2, "declared twice"),
        (["declare", "a", "--require", "api_key=S3CRET"], 2, "secret"),
        (["list", "--address", "no-port"], 2, "unix:PATH"),
        (["serve", "--store", "redis://localhost"], 2, "SQLite file, or etcd://"),
        (["serve", "--store", "etcd://"], 2, "expected etcd://HOST"),
        (["serve", "--listen", "127.0.0.1:0"], 2, "TCP needs --tokens"),
        (["serve", "--tls-cert", "cert.pem"], 2, "both --tls-cert and --tls-key"),
        (["serve", "--tokens", "absent"], 2, "No such file"),
        (["serve", "--tokens", ""], 2, "is empty"),
        (["serve", "--store", "127.0.0.1:2379"], 2, "etcd://"),
        (["serve", "--etcd-plaintext"], 2, "--etcd options"),
        (["serve", "--listen", "unix:a", "--listen", "unix:b"], 2, "give --store"),
        (["serve"], 1, "in use"),
        (["serve", "--listen", "unix:/dev/null/x"], 1, "cannot listen"),
    ],
)
def test_bad_input_gets_one_line(client, arguments, status, message):
    (line,) = launchlink(*arguments, status=status).stderr.splitlines()
    assert message in line
    assert "S3CRET" not in line
    assert client.declarations() == []


def test_the_demo():
    shown = subprocess.check_output([sys.executable, ROOT / "examples" / "demo.py"], text=True)
    for feature in ("snapshot", "gpu_memory_service", "forward_pass_metrics"):
        assert f"for {feature}: applied" in shown
    quoted = re.findall(r"^ *(?:launcher|subscriber) \| .*", (ROOT / "README.md").read_text(), re.M)
    assert quoted and set(quoted) <= set(shown.splitlines())
