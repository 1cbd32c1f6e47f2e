"""SGLang from its flags up to publish, in the process that `plan` starts."""

from __future__ import annotations

import asyncio
from typing import Any

import sglang
from sglang.srt import runtime_context
from sglang.srt.parser.template_detection import resolve_auto_parsers
from sglang.srt.plugins import load_plugins
from sglang.srt.server_args import prepare_server_args

from launchlink.adapters import Invocation, Planner, Steps
from launchlink.adapters.dynamo.planning import parser_of
from launchlink.adapters.sglang import planned_ranks
from launchlink.adapters.sglang.adapter import SglangAdapter
from launchlink.adapters.sglang.secrets import FREE_FORM_FLAGS
from launchlink.planning.models import check_readable


def _steps(command: Invocation, gpu: str | None) -> Steps:
    load_plugins()
    record = _parse(command, gpu)
    check_readable(record.model_path, record.revision)
    if record.speculative_draft_model_path:
        check_readable(record.speculative_draft_model_path, record.speculative_draft_model_revision)

    def resolve() -> None:
        # The steps of Engine._launch_subprocesses, which goes on to start the schedulers.
        record.resolve_once()
        record.check_server_args()
        resolve_auto_parsers(record)
        runtime_context.publish(record, role="tokenizer")

    return Steps(
        SglangAdapter(record), resolve, lambda _, unchecked: planned_ranks.ranks(record, unchecked)
    )


def _parse(command: Invocation, gpu: str | None) -> Any:
    flags = command.flags
    if command.program == "sglang serve" and flags and not flags[0].startswith("-"):
        flags = ["--model-path", *flags]
    if gpu == "cpu":
        flags = [*flags, "--device", "cpu"]
    if command.program == "dynamo.sglang":
        return asyncio.run(parser_of("sglang").parse_args(flags)).server_args
    return prepare_server_args(flags)


PLANNER = Planner(sglang.__version__, _steps, FREE_FORM_FLAGS)
