"""The list of the plugin's hooks, for SGLang's main process and for its children."""

from __future__ import annotations

import importlib.util
import sys
from typing import Any

from launchlink.adapters import READY, STANDBY, Hook, Need, Original
from launchlink.adapters.sglang import event_relay, pauses
from launchlink.adapters.sglang.child_process import PASSING, child
from launchlink.adapters.sglang.main_process import CHANNEL, LAUNCH_SERVER, main

_CONTEXT = "sglang.srt.runtime_context"
_ENGINE = "sglang.srt.entrypoints.engine:Engine"
_SCHEDULER = "sglang.srt.managers.scheduler:Scheduler"
_TOKENIZER = "sglang.srt.managers.tokenizer_manager:TokenizerManager"
_ROUTER = "sglang.srt.managers.multi_tokenizer_mixin:MultiTokenizerRouter"
_UPDATER = "sglang.srt.managers.scheduler_components.weight_updater:SchedulerWeightUpdaterManager"
_SERVICER = "smg_grpc_servicer"
_CRASH = "the reason for a crash"
_NUMBERS = "the schedulers' numbers"


def table() -> list[Hook]:
    begins, verifies, describes = Need
    hooks = [
        Hook(
            "sglang.srt.server_args:ServerArgs.resolve_once", main.resolve_once, begins, "the view"
        ),
        Hook(f"{_CONTEXT}:publish", _publish, verifies, _NUMBERS),
        Hook(f"{_CONTEXT}:RuntimeContext.override", _override, verifies, "changes of fields"),
        Hook(
            f"{_ENGINE}._launch_scheduler_processes",
            main.launch_schedulers,
            describes,
            "a follower's phase",
        ),
        Hook(f"{_ENGINE}._launch_subprocesses", main.launch_subprocesses, verifies, READY),
        Hook(f"{_SCHEDULER}.get_init_info", child.get_init_info, verifies, _NUMBERS),
        Hook(f"{_SCHEDULER}.__init__", child.watch_for_crash, describes, _CRASH),
        Hook(f"{_SCHEDULER}.run_event_loop", child.run_event_loop, describes, _CRASH),
        Hook(LAUNCH_SERVER, main.launch_server, describes, READY),
        Hook("sglang.srt.utils:kill_process_tree", main.kill_process_tree, describes, "the end"),
        Hook(
            f"{_TOKENIZER}._update_model_path_info",
            main.update_model_path_info,
            describes,
            "new weights' names",
        ),
        Hook(f"{_SCHEDULER}.pause_generation", child.pause_generation, describes, STANDBY),
        Hook(f"{_SCHEDULER}.continue_generation", child.continue_generation, describes, STANDBY),
        Hook(f"{_UPDATER}.release_memory_occupation", child.move_memory, describes, STANDBY),
        Hook(f"{_UPDATER}.resume_memory_occupation", child.move_memory, describes, STANDBY),
        Hook(f"{_TOKENIZER}.pause_generation", pauses.in_tokenizer, describes, STANDBY),
        Hook(f"{_TOKENIZER}.continue_generation", pauses.in_tokenizer, describes, STANDBY),
        Hook(f"{_ROUTER}.__init__", pauses.in_router, describes, STANDBY),
        *(
            Hook(f"{_SCHEDULER}.{method}", child.change_loras, describes, "the loaded LoRAs")
            for method in (
                "load_lora_adapter",
                "load_lora_adapter_from_tensors",
                "unload_lora_adapter",
            )
        ),
        *main.dynamo_hooks(),
    ]
    if main.under_dynamo:
        hooks += event_relay.hooks()
    if importlib.util.find_spec(_SERVICER):
        launcher = f"{_SERVICER}.sglang.scheduler_launcher:launch_scheduler_process_only"
        hooks.append(Hook(launcher, main.launch_for_grpc, describes, READY))
    return hooks


def install() -> None:
    # Not SGLang's own registry: it only logs a missing target, and loads each module at once.
    main.install(table())


def _publish(original: Original, /, server_args: Any, *args: Any, **options: Any) -> Any:
    # This comes first. Otherwise a hook that fails below would take this for a main process.
    if not main.is_main:
        child.published(server_args, options["role"])
    context = original(server_args, *args, **options)
    if CHANNEL not in vars(server_args) and options["role"] == "tokenizer":
        main.attach(server_args)  # It was resolved before the plugin loaded.
    if main.owns(server_args):
        main.published(options["role"])
    return context


def _override(original: Original, context: Any, /, source: str, **fields: Any) -> Any:
    result = original(context, source, **fields)
    if fields and not source.startswith(PASSING) and context is sys.modules[_CONTEXT].get_context():
        (main if main.owns(context.server_args) else child).overridden(source, fields)
    return result
