"""`start`, on both clients, with real processes."""

import asyncio
import math
import os
import signal
import subprocess
import sys

import pytest

from launchlink import (
    AsyncClient,
    Client,
    Conflict,
    EngineEnded,
    InvalidInput,
    NameInUse,
    NotTaken,
    require,
)
from launchlink.cli import progress
from tests.support import EXAMPLE_ENGINE, PATIENCE, ROOT, process, until
from tests.test_descendants import is_gone

ATTACHES = "from launchlink.testing import ScriptedEngine as E; import os; E(os.environ).resolve()"
ENDINGS = {
    "raise SystemExit(3)": (3, "exited with status 3 before it attached"),
    "pass": (0, "exited with status 0 before it attached"),
    f"{ATTACHES}; os.kill(os.getpid(), 9)": (-9, "killed by signal 9"),
}
# It leaves a worker behind, and does not heed SIGTERM.
STUBBORN = ["sh", "-c", "trap '' TERM; sleep 600 & echo $!; wait"]


def test_it_declares_starts_waits_and_leaves_nothing(client):
    wants = require(page_size=32, load_format="mine")
    with client.start("a/{N}", EXAMPLE_ENGINE, wants, source="trainer", env={"N": "0"}) as engine:
        view = engine.ready(timeout=PATIENCE)
        assert (view.name, view.launch_id, view["load_format"]) == ("a/0", engine.id, "mine")
        with pytest.raises(TimeoutError):
            engine.wait(timeout=0)
    assert (engine.status, client.get("a/0").phase, client.declarations()) == (0, "stopped", [])


@pytest.mark.parametrize("code", ENDINGS, ids=range(3))
def test_a_process_that_dies_ends_the_wait_with_its_status(client, code):
    async def without_blocking():
        async with AsyncClient() as other, other.start("b", [sys.executable, "-c", code]) as engine:
            await engine.ready()

    with pytest.raises(EngineEnded) as first, client.start("a", [sys.executable, "-c", code]) as e:
        e.ready()
    with pytest.raises(EngineEnded) as second:
        asyncio.run(without_blocking())
    assert {(each.value.status, each.value.reason) for each in (first, second)} == {ENDINGS[code]}
    assert {view.reason for view in client.list()} == {ENDINGS[code][1]}


def test_a_refused_boot_gives_the_engines_reason_and_the_status(client):
    with (
        pytest.raises(EngineEnded, match="set to 64 by paged_backend_needs_16") as ended,
        client.start("a", EXAMPLE_ENGINE, require(page_size=7)) as engine,
    ):
        engine.ready()
    assert ended.value.status == 1


def test_the_wait_ends_even_if_the_service_is_away(served):
    with (
        Client(served.address) as client,
        client.start("a", ["sleep", "600"]) as engine,
    ):
        served.stop()
        os.kill(engine.process.pid, signal.SIGKILL)
        with pytest.raises(EngineEnded, match="killed by signal 9"):
            engine.ready()
        served.start()


def test_stop_kills_what_does_not_heed_it_and_its_workers(client):
    with (
        client.start("a", STUBBORN, stdout=subprocess.PIPE) as engine,
        engine.process.stdout as out,
    ):
        worker = int(out.readline())
        assert engine.stop(grace=0.1) == -signal.SIGKILL
    until(lambda: is_gone(worker))


def test_an_engine_under_a_script_gets_its_grace(client, folder):
    drains = f"trap 'sleep 0.2; touch {folder}/drained; exit' TERM; sleep 600 & echo up; wait"
    script = ["sh", "-c", f'sh -c "{drains}"; true']
    with client.start("a", script, stdout=subprocess.PIPE) as engine, engine.process.stdout as out:
        out.readline()
    assert (folder / "drained").exists()


DRAINS = ["sh", "-c", "trap 'sleep 0.2; exit 5' TERM; sleep 600 & echo up; wait"]


@pytest.mark.parametrize("seconds", [math.inf, 1e300, 10**400], ids=["inf", "float", "int"])
def test_a_grace_or_a_timeout_may_be_endless(client, seconds):
    async def without_blocking():
        async with AsyncClient() as other:
            async with other.start("a", DRAINS, stdout=subprocess.PIPE) as engine:
                with engine.process.stdout as out:
                    out.readline()
                assert await engine.stop(grace=seconds) == 5
            async with other.start("a", ["sleep", "0.2"]) as engine:
                assert await engine.wait(timeout=seconds) == 0

    with client.start("a", DRAINS, stdout=subprocess.PIPE) as engine, engine.process.stdout as out:
        out.readline()
        assert engine.stop(grace=seconds) == 5
    with client.start("a", ["sleep", "0.2"]) as engine:
        assert engine.wait(timeout=seconds) == 0
    asyncio.run(without_blocking())


@pytest.mark.parametrize("seconds", [math.nan, -1, None])
def test_a_bad_grace_signals_nothing(client, seconds):
    with client.start("a", ["sleep", "600"]) as engine:
        with pytest.raises(InvalidInput, match="grace must be a number of seconds"):
            engine.stop(grace=seconds)
        with pytest.raises(TimeoutError):
            engine.wait(timeout=0.1)


FORKS = """
import asyncio, os, sys
from launchlink import AsyncClient, Client

def fork_that_exits():
    if not (fork := os.fork()):
        sys.exit(7)
    return os.waitstatus_to_exitcode(os.waitpid(fork, 0)[1])

def blocking():
    with Client() as client, client.start("a", sys.argv[2:]) as engine:
        engine.ready()
        print(fork_that_exits(), engine.status, client.get("a").phase)
    print(engine.status)

async def without_blocking():
    async with AsyncClient() as client, client.start("a", sys.argv[2:]) as engine:
        await engine.ready()
        print(fork_that_exits(), engine.status, (await client.get("a")).phase)
    print(engine.status)

blocking() if sys.argv[1] == "blocking" else asyncio.run(without_blocking())
"""


@pytest.mark.parametrize("kind", ["blocking", "asyncio"])
def test_a_fork_that_exits_inside_the_block_leaves_the_engine_alone(client, kind):
    command = [sys.executable, "-c", FORKS, kind, *EXAMPLE_ENGINE]
    with process(command, start_new_session=True) as program:
        try:
            shown, errors = program.communicate(timeout=PATIENCE)
        except subprocess.TimeoutExpired:
            os.killpg(program.pid, signal.SIGKILL)
            pytest.fail(f"it hangs, and the engine is {client.get('a').phase}")
    assert shown.split() == ["7", "None", "ready", "0"], errors


@pytest.mark.parametrize("close_fds", [True, False])
def test_the_process_and_its_options_are_the_commands(client, folder, close_fds):
    code = (
        "import os, sys; os.write(int(sys.argv[1]), b'passed');"
        "print(os.getpid(), os.getsid(0), os.getcwd(), oct(os.umask(0)), input(), sys.argv[2]);"
        "sys.exit(3)"
    )
    reader, writer = os.pipe()
    os.set_inheritable(writer, True)
    passing = {"pass_fds": [writer]} if close_fds else {"close_fds": False}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    command = [sys.executable, "-c", code, str(writer), folder]
    with client.start("a", command, cwd=folder, umask=0o27, **pipes, **passing) as engine:
        os.close(writer)
        shown, _ = engine.process.communicate("typed\n", timeout=PATIENCE)
    pid = str(engine.process.pid)
    assert shown.split() == [pid, pid, str(folder), "0o27", "typed", str(folder)]
    assert (engine.process.poll(), engine.status) == (3, 3)
    with open(reader, "rb") as passed:
        assert passed.read() == b"passed"


def test_a_standing_requirement_that_contradicts_its_own_makes_it_stale(client):
    with client.start("a/0", EXAMPLE_ENGINE, require(page_size=32), source="trainer") as engine:
        engine.ready(timeout=PATIENCE)
        for source, size, stale in [("trainer", 16, False), ("ops", 16, True), ("ops", 32, False)]:
            client.declare("a", require(page_size=size), source=source, next_start=True)
            assert client.get("a/0").stale == stale
            client.withdraw("a", source=source)


def test_an_error_in_the_block_stops_it(client):
    with pytest.raises(KeyError), client.start("a", ["sleep", "600"]) as engine:
        raise KeyError
    assert engine.status == -signal.SIGTERM


@pytest.mark.parametrize("stubborn", [False, True])
async def test_cancelling_leaves_no_child(client, stubborn):
    started, leaving = asyncio.Queue(), asyncio.Event()

    async def orchestrate(other):
        command = STUBBORN if stubborn else ["sh", "-c", "sleep 600 & echo $!; wait"]
        async with other.start("a", command, stdout=subprocess.PIPE) as engine:
            with engine.process.stdout as out:
                started.put_nowait([engine.process.pid, int(out.readline())])
            try:
                await engine.ready()
            finally:
                leaving.set()

    async with AsyncClient() as other:
        task = asyncio.create_task(orchestrate(other))
        processes = await started.get()
        task.cancel()
        await leaving.wait()
        if stubborn:  # Once more, while it gives the process time to stop.
            task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        await asyncio.to_thread(until, lambda: all(map(is_gone, processes)))


def test_what_the_engine_would_find_later_starts_nothing(client):
    client.declare("a", require(page_size=16), source="planner")
    with client.start("a/0", EXAMPLE_ENGINE) as engine:
        engine.ready(timeout=PATIENCE)
        for error, *arguments in [
            (NameInUse, "a/0", EXAMPLE_ENGINE),
            (Conflict, "a/1", EXAMPLE_ENGINE, require(page_size=32)),
            (InvalidInput, "a/1", "python engine.py"),
            (FileNotFoundError, "a/1", ["no-such-program"]),
        ]:
            with pytest.raises(error), client.start(*arguments):
                pytest.fail("it started")


def test_an_engine_that_does_not_get_the_declaration_is_no_success(client):
    filtered = ["env", "-u", "LAUNCHLINK_DECLARATION", "-u", "LAUNCHLINK_EXPECT", *EXAMPLE_ENGINE]
    with pytest.raises(NotTaken), client.start("a", filtered, require(page_size=32)) as engine:
        engine.ready(timeout=PATIENCE)


def test_a_slow_boot_raises_no_false_alarm(client, capsys, monkeypatch):
    assert progress._HINT_AFTER >= 300
    monkeypatch.setattr(progress, "_HINT_AFTER", 0)
    with progress.Progress(client.address, "a", bool) as shown:
        shown._hint.join()
    assert "That is fine if it is still starting" in capsys.readouterr().err


def test_the_rollout_example(client):
    example = ROOT / "examples" / "rollout.py"
    assert len(example.read_text().splitlines()) <= 60
    shown = subprocess.check_output(
        [sys.executable, example, "32", "7", *EXAMPLE_ENGINE], text=True
    )
    lines = [line.partition(":")[0] for line in shown.splitlines()]
    assert lines[2:] == [
        *(f"prod/{n} serves with page_size 32" for n in (0, 1)),
        "going back, since prod/0 failed",
        "prod/0 serves with page_size 32",
    ]
    assert {view.phase for view in client.list()} == {"stopped"}
