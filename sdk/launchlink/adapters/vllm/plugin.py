"""The list of the plugin's hooks."""

from __future__ import annotations

import os
from typing import Any

from launchlink.adapters import READY, STANDBY, Hook, Need, Original
from launchlink.adapters.vllm import child_process as child
from launchlink.adapters.vllm import front_ends
from launchlink.adapters.vllm.handover import inherited
from launchlink.adapters.vllm.main_process import SETUP_SERVER, laid_over, main

_CLIENT = "vllm.v1.engine.core_client"
_CORE = "vllm.v1.engine.core:EngineCore"
_LAUNCHERS = "vllm.entrypoints.launchers"
_CRASH = "the reason for a crash"
_NUMBERS = "the cores' numbers"


def table() -> list[Hook]:
    begins, verifies, describes = Need
    hooks = [
        Hook(
            "vllm.engine.arg_utils:EngineArgs.create_engine_config",
            _create_engine_config,
            begins,
            "the view",
        ),
        Hook(
            f"{_CORE}._initialize_effective_attention_block_size",
            child.core_has_settled,
            verifies,
            _NUMBERS,
        ),
        Hook(f"{_CORE}Proc.run_busy_loop", child.core_runs, verifies, _NUMBERS),
        Hook(
            "vllm.v1.engine.core:DPEngineCoreProc.run_busy_loop",
            child.core_runs,
            verifies,
            _NUMBERS,
        ),
        Hook(
            "vllm.v1.worker.worker_base:WorkerWrapperBase.initialize_from_config",
            child.worker_gets_its_cache,
            describes,
            "a follower's phase",
        ),
        # Not __init__: a spawned core loads its plugins from inside that.
        Hook(f"{_CORE}._initialize_kv_caches", child.watch_for_crash, describes, _CRASH),
        Hook(
            "vllm.v1.executor.abstract:Executor.__init__", child.watch_for_crash, describes, _CRASH
        ),
        Hook(f"{_CLIENT}:MPClient.__init__", main.connect, describes, _CRASH),
        Hook(f"{_CLIENT}:InprocClient.__init__", main.connect, describes, _CRASH),
        Hook(f"{_CLIENT}:MPClient.shutdown", main.shutdown, describes, "the end"),
        Hook(f"{_CORE}.shutdown", child.core_shuts_down, describes, "the end"),
        Hook(f"{_CORE}.pause_scheduler", child.core_pauses_or_resumes, describes, STANDBY),
        Hook(f"{_CORE}Proc.pause_scheduler", child.core_pauses_or_resumes, describes, STANDBY),
        Hook(f"{_CORE}.resume_scheduler", child.core_pauses_or_resumes, describes, STANDBY),
        Hook(f"{_CORE}.set_weight_version", child.set_weight_version, describes, "weight updates"),
        Hook(f"{_CORE}.add_lora", child.core_adds_lora, describes, front_ends.LORAS),
        Hook(f"{_CORE}.remove_lora", child.core_removes_lora, describes, front_ends.LORAS),
        Hook(
            "vllm.entrypoints.openai.models.serving:OpenAIServingModels.unload_lora_adapter",
            front_ends.server_unloads_lora,
            describes,
            front_ends.LORAS,
        ),
        Hook("vllm.entrypoints.cli.serve:ServeSubcommand.cmd", main.serve, describes, READY),
        Hook(SETUP_SERVER, main.setup_server, describes, READY),
        Hook(
            f"{_LAUNCHERS}.launcher:NoSignalServer.startup",
            front_ends.server_starts,
            describes,
            READY,
        ),
        Hook(
            f"{_LAUNCHERS}.dp_supervisor:DPSupervisor._start_children",
            main.supervise,
            describes,
            "a supervisor's view",
        ),
        *main.dynamo_hooks(),
    ]
    if os.environ.get("VLLM_USE_RUST_FRONTEND", "0") != "0":
        rust = "vllm.v1.utils:RustFrontendProcessManager.__init__"
        hooks.append(
            Hook(rust, front_ends.rust_front_end_starts, verifies, "the front end's limits")
        )
    if main.under_dynamo:
        parsed = "dynamo.vllm.args:cross_validate_config"
        hooks.append(Hook(parsed, _dynamo_has_parsed, verifies, "Dynamo's part"))
    return hooks


def install() -> None:
    main.install(table())


def _create_engine_config(original: Original, args: Any, *rest: Any, **more: Any) -> Any:
    handover = inherited()
    if not handover or handover.process == os.getpid():
        return main.create_engine_config(original, args, *rest, **more)
    with laid_over(args, handover.arguments):  # One of several API servers.
        return original(args, *rest, **more)


def _dynamo_has_parsed(original: Original, config: Any, args: Any) -> Any:
    if handover := inherited():  # One of several embedding processes.
        vars(args).update(handover.arguments)
    else:
        main.begin_under_dynamo(config, args)
    return original(config, args)
