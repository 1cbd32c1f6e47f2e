"""vLLM from its flags up to its scheduler, in the process that `plan` starts."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import vllm
from vllm.engine.arg_utils import AsyncEngineArgs
from vllm.entrypoints.cli import serve
from vllm.triton_utils import HAS_TRITON
from vllm.usage.usage_lib import UsageContext
from vllm.utils.argparse_utils import FlexibleArgumentParser

from launchlink.adapters import (
    CannotPlan,
    Channel,
    Description,
    Facts,
    Invocation,
    Planner,
    Steps,
)
from launchlink.adapters.dynamo.planning import parser_of
from launchlink.adapters.vllm import core, planned_core, secrets
from launchlink.adapters.vllm.adapter import VllmAdapter
from launchlink.adapters.vllm.handover import Handover
from launchlink.adapters.vllm.main_process import laid_over
from launchlink.adapters.vllm.placement import place_of
from launchlink.adapters.vllm.under_dynamo import DynamoAdapter
from launchlink.model.resolution import Resolution
from launchlink.planning.models import check_readable


def _steps(command: Invocation, gpu: str | None) -> Steps:
    if gpu not in (None, "cpu") and not HAS_TRITON:  # It would choose another model runner.
        raise CannotPlan("this build of vLLM does not use Triton. Plan with its build for CUDA")
    under_dynamo = command.program == "dynamo.vllm"
    adapter, args, finish = (_dynamo if under_dynamo else _serve)(command.flags)
    check_readable(args.model, args.revision)
    if "/" in (draft := (args.speculative_config or {}).get("model") or ""):
        check_readable(draft, args.speculative_config.get("revision"))

    def resolve() -> None:
        finish()
        with laid_over(args, adapter.building(args)):
            context = UsageContext.OPENAI_API_SERVER
            adapter.config = args.create_engine_config(context, headless=adapter.headless)

    return Steps(adapter, resolve, lambda *asked: _ranks(adapter, *asked))


def _serve(flags: list[str]) -> tuple[VllmAdapter, Any, Any]:
    parser, command = FlexibleArgumentParser(), serve.ServeSubcommand()
    command.subparser_init(parser.add_subparsers(dest="subparser"))
    parsed = parser.parse_args(["serve", *flags])
    command.validate(parsed)
    parsed.model = parsed.model_tag or parsed.model
    args = AsyncEngineArgs.from_cli_args(parsed)
    adapter = VllmAdapter(args, serves_http=True)
    adapter.headless = parsed.headless
    return adapter, args, lambda: None


def _dynamo(flags: list[str]) -> tuple[VllmAdapter, Any, Any]:
    """The steps of Dynamo's `_build_config`, with declarations written where a boot has them."""
    parser = parser_of("vllm")
    config, parsed = parser._parse_cli_args(flags)
    args = config.engine_args = AsyncEngineArgs.from_cli_args(parsed)
    config.validate()
    adapter = DynamoAdapter(config, args)
    adapter.headless = config.headless

    def finish() -> None:
        parser.cross_validate_config(config, args)
        parser.update_dynamo_config_with_engine(config, args)
        parser.update_engine_config_with_dynamo(config, args)

    return adapter, args, finish


def _ranks(adapter: VllmAdapter, resolution: Resolution, unchecked: list[str]) -> list[Description]:
    config = adapter.config
    place = place_of(config.parallel_config, 0)
    handover = Handover(Channel(), adapter.arguments, resolution, place, "", 0)
    first = config.parallel_config.data_parallel_rank
    built = planned_core.build(config, unchecked)
    facts, changes = core.describe(built, handover, core.ask_workers(built, handover))
    changes.pop("num_gpu_blocks", None)  # It follows from the memory that is free after warm-up.
    if not place.cores:
        return [Description(0, Facts(notices=facts.notices), changes)]
    return [
        Description(
            rank,
            replace(facts, kv=facts.kv and planned_core.kv_of_rank(config, facts.kv, rank)),
            changes,
        )
        for rank in range(first, first + place.cores)
    ]


PLANNER = Planner(vllm.__version__, _steps, secrets.FREE_FORM_FLAGS)
