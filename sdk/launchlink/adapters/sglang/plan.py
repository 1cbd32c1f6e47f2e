"""A plan from SGLang's flags alone."""

from __future__ import annotations

from collections.abc import Sequence

from launchlink import planning
from launchlink.model.declarations import Fields
from launchlink.model.errors import InvalidInput
from launchlink.model.features import Feature
from launchlink.model.view import View
from launchlink.planning.process import Python


def command_for(flags: Sequence[str]) -> list[str]:
    """The command that takes these flags."""
    if isinstance(flags, str):
        raise InvalidInput("flags is a list of words, such as ['--model-path', 'MODEL']")
    dynamo = any(str(flag).startswith("--dyn-") for flag in flags)
    return [*(["python", "-m", "dynamo.sglang"] if dynamo else ["sglang", "serve"]), *flags]


def plan(
    flags: Sequence[str],
    *wants: Feature | Fields,
    gpu: str | None = None,
    python: Python = None,
    source: str = "plan",
) -> View:
    """As `launchlink.planning.plan`, which takes a whole command."""
    return planning.plan(command_for(flags), *wants, gpu=gpu, python=python, source=source)
