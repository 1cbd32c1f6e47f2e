"""What SGLang would resolve, learnt with no GPU, weights or service."""

from __future__ import annotations

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from launchlink.adapters.sglang.secrets import redactor_for
from launchlink.model.declarations import Declaration, Fields
from launchlink.model.errors import InvalidInput
from launchlink.model.features import Feature
from launchlink.model.view import View
from launchlink.planning.gpus import KINDS

_PACKAGE = Path(__file__).parents[2]


class CannotPlan(InvalidInput):
    """SGLang could not be run. That says nothing of the flags."""


def plan(
    flags: Sequence[str],
    *wants: Feature | Fields,
    gpu: str | None = None,
    python: str | os.PathLike[str] | None = None,
    source: str = "plan",
) -> View:
    """Runs the real resolver of the SGLang that is installed for `python`, by default this one.

    The view is `failed`, with the reason, where a boot would stop. With no `gpu`, it is for this
    machine's own hardware.
    """
    if gpu not in (None, *KINDS):
        raise InvalidInput(f"unknown gpu {gpu!r}: choose from {', '.join(KINDS)}")
    if isinstance(flags, str):
        raise InvalidInput("flags is a list of words, such as ['--model-path', 'MODEL']")
    if list(flags[:2]) == ["vllm", "serve"]:
        raise CannotPlan("plan needs SGLang's flags. vLLM cannot be planned")
    request = pickle.dumps((list(map(str, flags)), Declaration.of("plan", source, wants), gpu))
    python = os.fspath(python or sys.executable)
    with tempfile.TemporaryDirectory(prefix="launchlink-") as scratch:
        # Only this package is lent to the other environment, which need not have it installed.
        Path(scratch, "launchlink").symlink_to(_PACKAGE)
        path = os.pathsep.join(filter(None, [scratch, os.environ.get("PYTHONPATH")]))
        environment = {**os.environ, "PYTHONPATH": path, "LAUNCHLINK_ENGINE": ""}
        answer = Path(scratch, "view")
        command = [python, "-m", "launchlink.adapters.sglang.planner", str(answer)]
        try:
            ended = subprocess.run(command, input=request, env=environment, capture_output=True)
        except OSError as error:
            raise CannotPlan(f"cannot run {python}: {error.strerror}") from None
        if not answer.exists():
            raise CannotPlan(_why(python, ended.stderr.decode(errors="replace"), flags))
        view: View = pickle.loads(answer.read_bytes())
    return view


def _why(python: str, log: str, flags: Sequence[str]) -> str:
    if "No module named 'sglang'" in log:
        return (
            f"plan needs SGLang, and {python} has none. Pass --python with one that has. "
            "vLLM cannot be planned: only its workers know its final numbers"
        )
    errors = [line for line in log.splitlines() if line.partition(":")[0].endswith("Error")]
    redactor = redactor_for(flags, os.environ)
    last = redactor.message((errors or log.splitlines() or ["it gave no answer"])[-1])
    return f"the SGLang of {python} could not be run: {last}"
