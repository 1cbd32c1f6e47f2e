"""A process that takes SGLang from flags to publish, once for each line of JSON on its input.

Importing SGLang takes seconds and a resolution milliseconds, so the tests share these processes.
"""

import contextlib
import json
import os
import sys
from unittest import mock

import torch
from sglang.srt import runtime_context, utils
from sglang.srt.arg_groups import memory_hook
from sglang.srt.plugins import load_plugins
from sglang.srt.server_args import prepare_server_args

from launchlink.model.values import to_json, to_value

GPUS = {
    "a100": (81920, (8, 0), []),
    "h100": (81559, (9, 0), ["is_sm90", "is_hopper_with_cuda_12_3"]),
    "b200": (183359, (10, 0), ["is_sm100", "is_sm100_or_sm110", "is_blackwell"]),
}


@contextlib.contextmanager
def pretended(gpu):
    memory, capability, traits = GPUS[gpu]
    facts = dict.fromkeys(["is_cuda", "has_flashinfer", *traits], True)
    with (
        runtime_context.override_platform(
            **facts, device_sm=10 * capability[0], device_capability=capability
        ),
        mock.patch.object(memory_hook, "get_device_memory_capacity", return_value=memory),
        mock.patch.object(torch.cuda, "get_device_capability", return_value=capability),
    ):
        yield


def resolve(gpu, flags, env, path):
    with (
        mock.patch.dict(os.environ, env),
        mock.patch.object(sys, "path", [*path, *sys.path]),
        pretended(gpu),
    ):
        variables = set(os.environ.items())
        try:
            record = prepare_server_args([*flags, "--device", "cuda"])
            record.resolve_once()
            context = runtime_context.publish(record, role="tokenizer")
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


if __name__ == "__main__":
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    load_plugins()
    for line in sys.stdin:
        print(json.dumps(resolve(**json.loads(line))), file=answers)
