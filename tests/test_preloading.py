"""A preloaded process must be like a started one, or the tests that use them prove less."""

import json
import os
import signal
import subprocess
import sys

import pytest

from tests.preloading import Template, for_children
from tests.support import LAUNCHLINK, process

PRELOADED = Template(sys.executable, ["wave"], {}).variable()
PROGRAM = """
import json, os, sys, tempfile

def facts():
    return {
        "preloaded": "wave" in sys.modules,
        "child of its starter": os.getppid() == int(os.environ["STARTER"]),
        "leads": [os.getpgrp() == os.getpid(), os.getsid(0) == os.getpid()],
        "command": [sys.argv, sys.path, os.getcwd(), tempfile.gettempdir()],
    }

print(json.dumps([facts(), input()]))
sys.exit(3)
"""
SPAWNS = """
import multiprocessing, os, sys

def tell(answers):
    answers.put(("wave" in sys.modules, os.getppid()))

if __name__ == "__main__":
    context = multiprocessing.get_context("spawn")
    answers = context.Queue()
    context.Process(target=tell, args=[answers]).start()
    print(answers.get() == (True, os.getpid()), flush=True)
    input()
"""


@pytest.mark.parametrize("options", [{}, {"start_new_session": True}])
@pytest.mark.parametrize("form", ["module", "code", "file"])
def test_only_its_modules_tell_it_from_a_started_one(form, options, folder):
    (folder / "program.py").write_text(PROGRAM)
    program = {
        "module": ["-m", "program"],
        "code": ["-c", PROGRAM],
        "file": [folder / "program.py"],
    }
    env = {"STARTER": str(os.getpid()), "PYTHONPATH": "/lent", "TMPDIR": str(folder)}

    def run(more):
        command = [sys.executable, *program[form], "word"]
        with process(command, env=env | more, cwd=folder, stdin=subprocess.PIPE, **options) as p:
            output, errors = p.communicate("typed\n")
        assert (p.returncode, errors) == (3, "")
        return json.loads(output)

    (started, typed), forked = run({}), run(PRELOADED)
    assert not started["preloaded"]
    assert forked == [{**started, "preloaded": True}, typed]


@pytest.mark.parametrize("wrap", [list, for_children])
def test_its_children_are_preloaded_and_a_signal_ends_it(wrap, folder):
    (script := folder / "program.py").write_text(SPAWNS)
    options = {"env": PRELOADED, "stdin": subprocess.PIPE}
    if wrap is for_children:
        options["preexec_fn"] = os.getpid  # Any one forces a real start.
    with process(wrap([sys.executable, script]), **options) as parent:
        assert parent.stdout.readline() == "True\n"
        parent.terminate()
        assert parent.wait() == -signal.SIGTERM


def test_another_copy_of_the_command_is_not_swapped_for_the_preloaded_one(folder):
    (folder / "launchlink").mkdir()
    (folder / "launchlink" / "__init__.py").touch()
    (folder / "launchlink" / "__main__.py").write_text("print('another')")
    for options in ({"cwd": folder}, {"env": {**os.environ, "PYTHONPATH": str(folder)}}):
        assert subprocess.check_output(LAUNCHLINK, text=True, **options) == "another\n"
