"""Makes a plan in a process of its own, which may be of another Python environment."""

from __future__ import annotations

import importlib
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from launchlink.model.declarations import Declaration
from launchlink.model.errors import InvalidInput
from launchlink.model.view import View
from launchlink.planning.gpus import KINDS

_PACKAGE = Path(__file__).parents[1]


class CannotPlan(InvalidInput):
    """The engine could not be run. That says nothing of the flags."""


def plan_with(
    planner: str,
    flags: Sequence[str],
    declaration: Declaration,
    gpu: str | None,
    python: str,
    explain: Callable[[str], str],
) -> View:
    """`planner` is an adapter's module that has `plan_here(flags, declaration, gpu)`.

    If that gives no view, `explain` gets the process's log, and says why.
    """
    if gpu not in (None, *KINDS):
        raise InvalidInput(f"unknown gpu {gpu!r}: choose from {', '.join(KINDS)}")
    request = pickle.dumps((list(map(str, flags)), declaration, gpu))
    with tempfile.TemporaryDirectory(prefix="launchlink-") as scratch:
        # Only this package is lent to the other environment, which need not have it installed.
        Path(scratch, "launchlink").symlink_to(_PACKAGE)
        path = os.pathsep.join(filter(None, [scratch, os.environ.get("PYTHONPATH")]))
        environment = {**os.environ, "PYTHONPATH": path, "LAUNCHLINK_ENGINE": ""}
        answer = Path(scratch, "view")
        command = [python, "-m", __name__, planner, str(answer)]
        try:
            ended = subprocess.run(command, input=request, env=environment, capture_output=True)
        except OSError as error:
            raise CannotPlan(f"cannot run {python}: {error.strerror}") from None
        if not answer.exists():
            raise CannotPlan(explain(ended.stderr.decode(errors="replace")))
        view: View = pickle.loads(answer.read_bytes())
    return view


if __name__ == "__main__":
    _, module, file = sys.argv
    asked = pickle.load(sys.stdin.buffer)
    Path(file).write_bytes(pickle.dumps(importlib.import_module(module).plan_here(*asked)))
