"""A process that takes SGLang from flags to publish, once for each line of JSON on its input.

Importing SGLang takes seconds and a resolution milliseconds, so the tests share these processes.
"""

import argparse
import contextlib
import importlib
import json
import os
import sys
from unittest import mock

from sglang.srt import runtime_context, utils
from sglang.srt.parser.template_detection import resolve_auto_parsers
from sglang.srt.plugins import load_plugins
from sglang.srt.server_args import ServerArgs, prepare_server_args

from launchlink import Declaration, require
from launchlink.adapters.sglang import planned_ranks
from launchlink.adapters.sglang.planner import PLANNER
from launchlink.model.values import to_json, to_value
from launchlink.planning import Job
from launchlink.planning.boot import planned
from tests.engines.quick_gpu import pretended
from tests.engines.samples import choices, samples


def load(modules):
    for module in modules:
        importlib.import_module(module)
    return {}


def resolve(gpu, flags, env, path, overrides):
    """`flags` is a command line, or the arguments of ServerArgs."""
    with (
        mock.patch.dict(os.environ, env),
        mock.patch.object(sys, "path", [*path, *sys.path]),
        pretended(gpu),
    ):
        variables = set(os.environ.items())
        try:
            if isinstance(flags, dict):
                record = ServerArgs(**flags, device="cuda")
            else:
                record = prepare_server_args([*flags, "--device", "cuda"])
            record.resolve_once()
            resolve_auto_parsers(record)
            context = runtime_context.publish(record, role="tokenizer")
            for source, changed in overrides:
                context.override(source, **changed)
            fields = record.__struct_fields__
            return {
                "fields": {key: to_json(to_value(context.config_leaf(key))) for key in fields},
                "record": {key: to_json(to_value(getattr(record, key))) for key in fields},
                "environment": sorted(os.environ.items() - variables),
            }
        except (Exception, SystemExit) as error:
            return {"error": f"{type(error).__name__}: {error}"}
        finally:
            utils.kill_process_tree(os.getpid(), include_parent=False)  # As SGLang leaves.
            runtime_context.reset_context()
            for module in [m for m in sys.modules if m.startswith("gpu_memory_service")]:
                del sys.modules[module]


def values_to_try(defaults, resolved):
    from sglang.srt.speculative.spec_info import SpeculativeAlgorithm

    from launchlink.adapters.sglang.fields import schema_of

    ServerArgs.add_cli_args(parser := argparse.ArgumentParser())
    schema = schema_of(ServerArgs)
    unlisted = {"speculative_algorithm": ["NEXTN", *SpeculativeAlgorithm.__members__]}
    return {
        "samples": samples(schema, defaults, resolved),
        "choices": choices(schema, parser, ["--model-path", "any"], unlisted),
    }


def sharded(flags, tokens, shards):
    """A scheduler's KV description around SGLang's real sharded allocator, tree and load report."""
    import torch
    from sglang.srt.managers.scheduler import Scheduler
    from sglang.srt.mem_cache.allocator import page_interleave
    from sglang.srt.mem_cache.radix_cache import RadixCache

    from launchlink.adapters.sglang.scheduler import describe

    with pretended("h100"):
        runtime_context.publish(prepare_server_args([*flags, "--device", "cuda"]), role="tokenizer")
    allocator = page_interleave.PageInterleavePoolAllocator(
        tokens, 16, shards, torch.bfloat16, "cpu", None, False
    )
    scheduler = mock.MagicMock(
        page_size=16,
        max_total_num_tokens=tokens,
        kv_shard_widening=page_interleave.page_interleave_shard_size(allocator),
        tree_cache=RadixCache.create_simulated(mock_allocator=allocator, page_size=16),
    )
    Scheduler.init_load_inquirer(scheduler)
    blocks = describe(scheduler)[0].kv.total_blocks
    runtime_context.reset_context()
    return {"blocks": blocks, "free pages": allocator.available_size() // 16}


@mock.patch.dict(os.environ)
def plan(gpu, flags, required=(), beside_dynamo=False):
    declaration = Declaration.of("plan", "plan", [require(**dict(required))])
    device = ["--device", "cpu" if gpu == "cpu" else "cuda"]
    with contextlib.ExitStack() as gpu_facts, mock.patch.object(sys, "argv"):

        def without_them(*arguments, ranks=planned_ranks.ranks):
            gpu_facts.close()  # These import code that would then look for kernels.
            return ranks(*arguments)

        gpu_facts.enter_context(pretended(gpu))
        gpu_facts.enter_context(mock.patch.object(planned_ranks, "ranks", without_them))
        view = planned(Job(["sglang", "serve", *flags, *device], declaration=declaration), PLANNER)
    answer = view.to_json()
    if beside_dynamo and view.kv:
        answer["dynamo"] = as_dynamo_computes_it(view.kv)
    runtime_context.reset_context()
    return answer


def as_dynamo_computes_it(kv):
    """Dynamo's arithmetic, and ours, for a scheduler that says it holds 4,096 tokens."""
    from dynamo.sglang import capacity
    from sglang.srt.arg_groups.model_override_base import resolving_view

    from launchlink.adapters.sglang.scheduler import describe

    resolved = resolving_view(runtime_context.get_context().server_args)
    scheduler = mock.MagicMock(
        page_size=kv.page_size,
        get_max_running_requests=lambda: 1,
        max_running_requests=1,
        max_prefill_tokens=resolved.max_prefill_tokens,
        enable_fpm=False,
    )
    scheduler.tree_cache.page_size, scheduler.model_config.context_len = kv.event_block_size, 1
    scheduler.load_inquirer.max_total_num_tokens = 4096
    ours, _ = describe(scheduler)
    theirs = capacity.runtime_capacity(resolved, {"max_total_num_tokens": 4096})
    publishes = capacity.publishes_kv_events(resolved)
    return {
        "block": capacity.kv_event_block_size(resolved),
        "ranks": list(range(*capacity.local_dp_rank_bounds(resolved))) if publishes else [],
        "dp_size": [capacity.model_card_dp_rank_bounds(resolved)[1], ours.capacity.dp_size],
        "blocks": [theirs.total_kv_blocks, ours.kv.total_blocks],
        "role": ours.role,
    }


if __name__ == "__main__":
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    load_plugins()
    for line in sys.stdin:
        print(
            json.dumps(globals()[(request := json.loads(line)).pop("do")](**request)), file=answers
        )
