"""Every hook of the plugin, and which process's job it is."""

from __future__ import annotations

import sys
from typing import Any

from launchlink.adapters.sglang.child_process import RELAY, child
from launchlink.adapters.sglang.main_process import LAUNCH_SERVER, main
from launchlink.runtime.hooks import Hook, Need, Original

# Sources of overrides that are not the engine's state.
_PASSING = (
    "adaptive_spec.",  # For one graph capture or one batch, in the forward path.
    *("mamba_pool.", "paged_experts.sizing"),  # One rank's share of what the field means.
    "metrics_reporter.ipc_endpoint",  # Each rank's own. It is in the view's `metrics`.
)
_CONTEXT = "sglang.srt.runtime_context"
_ENGINE = "sglang.srt.entrypoints.engine:Engine"
_SCHEDULER = "sglang.srt.managers.scheduler:Scheduler"
_CRASH = "the reason for a crash"


def table() -> list[Hook]:
    begins, verifies, describes = Need
    return [
        Hook(
            "sglang.srt.server_args:ServerArgs.resolve_once", main.resolve_once, begins, "the view"
        ),
        Hook(f"{_CONTEXT}:publish", _publish, verifies, "the schedulers' numbers"),
        Hook(f"{_CONTEXT}:RuntimeContext.override", _override, verifies, "changes of fields"),
        Hook(
            f"{_ENGINE}._launch_scheduler_processes",
            main.launch_schedulers,
            describes,
            "a follower's phase",
        ),
        Hook(
            f"{_ENGINE}._launch_subprocesses", main.launch_subprocesses, verifies, "the phase ready"
        ),
        Hook(
            f"{_SCHEDULER}.get_init_info", child.get_init_info, verifies, "the schedulers' numbers"
        ),
        Hook(f"{_SCHEDULER}.__init__", child.watch_for_crash, describes, _CRASH),
        Hook(f"{_SCHEDULER}.run_event_loop", child.watch_for_crash, describes, _CRASH),
        Hook(LAUNCH_SERVER, main.launch_server, describes, "the phase ready"),
        Hook("sglang.srt.utils:kill_process_tree", main.kill_process_tree, describes, "the end"),
        Hook(
            "sglang.srt.managers.tokenizer_manager:TokenizerManager._update_model_path_info",
            main.update_model_path_info,
            describes,
            "new weights' names",
        ),
        *main.snapshot_hooks(),
    ]


def install() -> None:
    # Not SGLang's own registry: it only logs a missing target, and loads each module at once.
    main.install(table())


def _publish(original: Original, /, server_args: Any, *args: Any, **options: Any) -> Any:
    context = original(server_args, *args, **options)
    if RELAY not in vars(server_args) and options["role"] == "tokenizer":
        main.attach(server_args)  # It was resolved before the plugin loaded.
    if main.owns(server_args):
        main.resolved()
    elif RELAY in vars(server_args) and not main.is_main:
        child.published(server_args, options["role"])
        main.joined()
    return context


def _override(original: Original, context: Any, /, source: str, **fields: Any) -> Any:
    result = original(context, source, **fields)
    if (
        fields
        and not source.startswith(_PASSING)
        and context is sys.modules[_CONTEXT].get_context()
    ):
        overridden = main.driver.override if main.owns(context.server_args) else child.overridden
        overridden(source, fields)
    return result
