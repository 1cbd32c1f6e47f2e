"""Nothing that a command starts outlives `start` or `run`, and nothing else is signalled."""

import contextlib
import os
import pty
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import EXAMPLE_ENGINE, LAUNCHLINK, PATIENCE, process, until

# Each runs ENGINE in a way that a signal to the script does not reach.
SCRIPTS = {
    "background": "ENGINE & wait",
    "timeout": "timeout 600 ENGINE & wait",
    "setsid": "setsid ENGINE & wait",
    "daemon": "(setsid ENGINE &); exec sleep 600",
}


def is_gone(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] == "Z"
    except (FileNotFoundError, ProcessLookupError):
        return True


class Traced:
    """A shell command for a process that tells its id."""

    def __init__(self, file):
        self._file = file

    def command(self, *words, first=""):
        code = f"{first} echo $$ > {self._file}; exec {shlex.join(words)}"
        return shlex.join(["/bin/sh", "-c", code])

    @property
    def pid(self):
        return int(until(lambda: self._file.exists() and self._file.read_text()))


@pytest.fixture
def traced(folder):
    yield (traced := Traced(folder / "pid"))
    if (folder / "pid").exists() and not is_gone(traced.pid):
        with contextlib.suppress(ProcessLookupError):
            os.kill(traced.pid, signal.SIGKILL)


def script(text, engine):
    return ["sh", "-c", text.replace("ENGINE", engine)]


@pytest.mark.parametrize("way", SCRIPTS)
def test_an_engine_under_a_script_ends_with_the_block(client, traced, way):
    with client.start("a", script(SCRIPTS[way], traced.command(*EXAMPLE_ENGINE))) as engine:
        engine.ready(timeout=PATIENCE)
    assert is_gone(traced.pid)
    assert client.get("a").phase == "stopped"


@pytest.mark.parametrize(
    ("way", "options"), [*((way, []) for way in SCRIPTS), ("setsid", ["--observe"])]
)
def test_an_engine_under_a_script_ends_with_run(client, traced, way, options):
    command = script(SCRIPTS[way], traced.command(*EXAMPLE_ENGINE))
    with process([*LAUNCHLINK, "run", "--name", "a", *options, "--", *command]) as run:
        client.ready("a", timeout=PATIENCE)
        run.terminate()
        assert run.wait(PATIENCE) == 128 + signal.SIGTERM
        assert is_gone(traced.pid)
    assert client.get("a").phase == "stopped"


@pytest.mark.parametrize("own_session", [True, False])
@pytest.mark.parametrize("ending", ["exit", "killed", "stop"])
def test_so_does_a_stubborn_orphan_with_no_variables(client, traced, ending, own_session):
    worker = traced.command("sleep", "600", first="trap '' TERM;")
    command = script("(env -i setsid ENGINE &); read line", worker)
    options = {"stdin": subprocess.PIPE, "start_new_session": own_session}
    with client.start("a", command, **options) as engine, engine.process.stdin as stdin:
        assert not is_gone(traced.pid)
        if ending == "exit":
            stdin.close()
        elif ending == "killed":
            engine.process.kill()
        else:
            engine.stop(grace=0.1)
        engine.wait(timeout=PATIENCE)
        assert is_gone(traced.pid)


def test_an_engine_is_not_stopped_while_it_drains(client):
    drains = (
        "import os, signal, sys; from launchlink.testing import ScriptedEngine;"
        "signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM]);"
        "ScriptedEngine(os.environ).ready(); signal.sigwait([signal.SIGTERM]);"
        "print('draining', flush=True); signal.sigwait([signal.SIGTERM]); os._exit(0)"
    )
    command = script("ENGINE & wait", shlex.join([sys.executable, "-c", drains]))
    with process([*LAUNCHLINK, "run", "--name", "a", "--", *command]) as run:
        client.ready("a", timeout=PATIENCE)
        run.terminate()
        assert run.stdout.readline() == "draining\n"
        assert (client.get("a").phase, run.poll()) == ("ready", None)
        run.terminate()  # With the script gone, this goes to what it has left.
        run.wait(PATIENCE)
    assert client.get("a").phase == "stopped"


def test_no_other_process_is_signalled(client):
    """These share its group, its session, its parent, and even its variables."""
    shows = ["sh", "-c", "env -0; exec sleep 600 >&-"]
    options = {"start_new_session": False, "stdout": subprocess.PIPE, "text": True}
    with (
        client.start("b", ["sleep", "600"], start_new_session=False) as other,
        client.start("a", shows, **options) as engine,
        engine.process.stdout as out,
    ):
        variables = dict(pair.split("=", 1) for pair in out.read().split("\0") if pair)
        with process(["sleep", "600"], env=variables) as sibling:
            assert engine.stop() == -signal.SIGTERM
            assert (sibling.poll(), is_gone(other.process.pid)) == (None, False)


def test_a_launcher_can_still_have_its_engine_die_with_it(client, traced):
    program = """if True:
        import ctypes, signal, sys
        from launchlink import Client
        def die_with_parent(): ctypes.CDLL(None).prctl(1, signal.SIGTERM)
        with Client().start("a", ["sh", "-c", sys.argv[1]], preexec_fn=die_with_parent) as engine:
            print(engine.ready(timeout=60).phase, flush=True)
            signal.pause()
    """
    command = "exec " + traced.command(*EXAMPLE_ENGINE)
    with process([sys.executable, "-c", program, command]) as launcher:
        assert launcher.stdout.readline() and until(lambda: client.get("a").phase == "ready")
        launcher.kill()
        until(lambda: is_gone(traced.pid))


@pytest.mark.parametrize("lead", [os.setsid, os.setpgrp])
def test_a_command_leads_the_group_that_its_launcher_made_for_it(client, lead):
    with client.start("a", EXAMPLE_ENGINE, start_new_session=False, preexec_fn=lead) as engine:
        assert os.getpgid(engine.process.pid) == engine.process.pid


def test_a_fork_that_dies_before_its_command_starts_is_made_again(client, folder):
    def dies_once():
        if not (folder / "died").exists():
            (folder / "died").touch()
            os._exit(1)

    with client.start("a", EXAMPLE_ENGINE, preexec_fn=dies_once) as engine:
        assert engine.ready(timeout=PATIENCE).phase == "ready"


def test_ctrl_c_again_reaches_an_engine_that_has_left_the_terminals_group(client, traced):
    command = script("timeout 600 ENGINE; echo", traced.command(*EXAMPLE_ENGINE))
    keyboard, terminal = pty.openpty()
    words = ["setsid", "--ctty", *LAUNCHLINK, "run", "--name", "a", "--", *command]
    with process(words, stdin=terminal) as run:
        client.ready("a", timeout=PATIENCE)
        until(lambda: os.write(keyboard, b"\x03") and run.poll() is not None)
        assert is_gone(traced.pid)
    os.close(keyboard)
    os.close(terminal)
