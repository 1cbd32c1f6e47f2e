"""What SGLang would resolve, learnt with no GPU, weights or service."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence

from launchlink.adapters.sglang.secrets import redactor_for
from launchlink.model.declarations import Declaration, Fields
from launchlink.model.errors import InvalidInput
from launchlink.model.features import Feature
from launchlink.model.view import View
from launchlink.planning.process import CannotPlan, plan_with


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
    if isinstance(flags, str):
        raise InvalidInput("flags is a list of words, such as ['--model-path', 'MODEL']")
    if list(flags[:2]) == ["vllm", "serve"]:
        raise CannotPlan("plan needs SGLang's flags. vLLM cannot be planned")
    interpreter = os.fspath(python or sys.executable)
    return plan_with(
        f"{__package__}.planner",
        flags,
        Declaration.of("plan", source, wants),
        gpu,
        interpreter,
        lambda log: _why(interpreter, log, flags),
    )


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
