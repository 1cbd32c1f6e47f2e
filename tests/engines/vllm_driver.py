"""A process that builds vLLM's configs and engines, once for each line of JSON on its input.

Importing vLLM takes seconds, and a forked engine core a moment, so the tests share these.
"""

import asyncio
import dataclasses
import enum
import importlib
import json
import os
import sys
import typing
from unittest import mock

import torch
import vllm
from vllm.engine.arg_utils import AsyncEngineArgs
from vllm.utils.argparse_utils import FlexibleArgumentParser
from vllm.v1.engine.async_llm import AsyncLLM

from launchlink.model.values import to_json, to_value
from tests.engines.samples import choices, samples

engines = []
_CHANGES = ("os.putenv", "os.unsetenv")
started_with = dict(os.environ)


def load(modules):
    for module in modules:
        importlib.import_module(module)
    return {}


def resolve(arguments, sleep_mode=False, as_server=False, keep=False, every_field=False):
    """Up to the built config. `sleep_mode` pretends a platform that has it.

    `keep` leaves the boot open.
    """
    module = sys.modules.get("launchlink.adapters.vllm.main_process")
    if as_server:
        module.main.setup_server(lambda: None)
    platform = type(vllm.platforms.current_platform)
    with mock.patch.object(platform, "is_sleep_mode_available", return_value=sleep_mode):
        args = AsyncEngineArgs(**arguments)
        if isinstance(args.kv_events_config, dict):  # As the command line's parser gives it.
            args.kv_events_config = vllm.config.KVEventsConfig(**args.kv_events_config)
        try:
            config = args.create_engine_config()
        finally:
            if as_server:
                module.main._serves_http = False
            if module and module.main.phase.live and not keep:  # As the process's exit would.
                module.main._driver.end()
    groups = {name: vars(getattr(config, f"{name}_config")) for name in ("cache", "scheduler")}
    if every_field:
        return fields_of(config)
    return {**to_json(to_value(groups)), "block_size_argument": args.block_size}


def start(arguments, kind="LLM"):
    if kind == "LLM":
        engines.append(vllm.LLM(**arguments))
        return {"log_stats": engines[0].llm_engine.logger_manager is not None}

    async def build():
        engine = AsyncLLM.from_engine_args(AsyncEngineArgs(**arguments))
        sampling = vllm.SamplingParams(max_tokens=2)
        outputs = [o async for o in engine.generate({"prompt_token_ids": [5, 6]}, sampling, "id")]
        engine.shutdown()
        return {"tokens": list(outputs[-1].outputs[0].token_ids)}

    return asyncio.run(build())


@mock.patch("gc.collect", mock.Mock())  # It would take most of the time.
def held(arguments):
    """Runs an engine in this process. Gives each group of the config that its scheduler has."""
    client = vllm.LLMEngine.from_engine_args(vllm.EngineArgs(**arguments)).engine_core
    try:
        return fields_of(client.engine_core.scheduler.vllm_config)
    finally:
        client.shutdown()


def fields_of(config):
    groups, fields = [config], {}
    for group in groups:
        for key, value in vars(group).items():
            if type(value).__module__.startswith("vllm.config") and dataclasses.is_dataclass(value):
                groups.append(value)
            else:
                plain = value.name if isinstance(value, enum.Enum) else value
                plain = str(plain)[len("torch.") :] if isinstance(plain, torch.dtype) else plain
                fields[f"{type(group).__name__}.{key}"] = to_json(to_value(plain))
    return {"fields": fields}


def values_to_try(model, resolved):
    from vllm.model_executor.layers.quantization import QUANTIZATION_METHODS
    from vllm.model_executor.model_loader import LoadFormats

    from launchlink.adapters.vllm import fields

    args = AsyncEngineArgs(model=model)
    schema, parser = fields.schema_of(args), args.add_cli_args(FlexibleArgumentParser())
    unlisted = {"quantization": QUANTIZATION_METHODS, "load_format": typing.get_args(LoadFormats)}
    return {
        "samples": samples(schema, to_json(to_value(fields.raw_of(args))), resolved),
        "choices": choices(schema, parser, unlisted=unlisted),
    }


def generate(tokens):
    sampling = vllm.SamplingParams(max_tokens=2)
    (output,) = engines[0].generate({"prompt_token_ids": tokens}, sampling, use_tqdm=False)
    return {"tokens": list(output.outputs[0].token_ids)}


def checkpoint():
    """A launcher's calls, with no checkpoint in between."""
    from launchlink.adapters.vllm import snapshots

    snapshots.detach()
    snapshots.restored()
    snapshots.ready()
    return {}


def restore_elsewhere(old_host):
    """The same, on a host that has another address. Gives each variable that was set or unset."""
    os.environ.update({name: old_host for name in os.environ if name.endswith(("_HOST", "_IP"))})
    touched = []
    sys.addaudithook(lambda event, args: event in _CHANGES and touched.append(os.fsdecode(args[0])))
    checkpoint()
    return {"touched": list(touched)}


def call(method, arguments=()):
    getattr(engines[0], method)(*arguments)
    return {}


def stop():
    engines.pop().llm_engine.engine_core.shutdown()
    return {}


def state():
    loaded = [name for name in sys.modules if name.startswith("launchlink.adapters")]
    return {
        "loaded": sorted(loaded),
        "hooked": hasattr(AsyncEngineArgs.create_engine_config, "__wrapped__"),
    }


def answer(do, env=None, path=(), **request):
    """An `env` holds until the next one. None unsets a variable."""
    if env is not None:
        os.environ.clear()
        os.environ.update({k: v for k, v in {**started_with, **env}.items() if v is not None})
    with mock.patch.object(sys, "path", [*path, *sys.path]):
        try:
            return globals()[do](**request)
        except (Exception, SystemExit) as error:
            return {"error": f"{type(error).__name__}: {error}"}
        finally:
            sys.modules.pop("dynamo", None)


if __name__ == "__main__":
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    vllm.plugins.load_general_plugins()
    for line in sys.stdin:
        print(json.dumps(answer(**json.loads(line))), file=answers)
