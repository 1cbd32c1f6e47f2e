"""Every hook that the plugin needs, and which process's job it is."""

from __future__ import annotations

import contextlib
from typing import Any

from sglang.srt.runtime_context import get_context

from launchlink.adapters.sglang.child_process import child
from launchlink.adapters.sglang.main_process import main
from launchlink.runtime import hooks
from launchlink.runtime.hooks import Original

# Sources of overrides that are not the engine's state.
_PASSING = (
    "adaptive_spec.",  # For one graph capture or one batch, in the forward path.
    *("mamba_pool.", "paged_experts.sizing"),  # One rank's share of what the field means.
    "metrics_reporter.ipc_endpoint",  # Each rank's own. It is in the view's `metrics`.
)


def install() -> None:
    # Not SGLang's own registry: it only logs a missing target, and loads each module at once.
    hooks.install(
        {
            "sglang.srt.server_args": {"ServerArgs.resolve_once": _resolve_once},
            "sglang.srt.runtime_context": {
                "publish": _publish,
                "RuntimeContext.override": _override,
            },
            "sglang.srt.utils": {"kill_process_tree": main.kill_process_tree},
            "sglang.srt.entrypoints.engine": {
                "Engine._launch_subprocesses": main.launch_subprocesses,
                "Engine._launch_scheduler_processes": main.launch_schedulers,
            },
            "sglang.srt.entrypoints.http_server": {"launch_server": main.launch_server},
            "sglang.srt.managers.tokenizer_manager": {
                "TokenizerManager._update_model_path_info": main.update_model_path_info
            },
            "sglang.srt.managers.scheduler": {
                "Scheduler.__init__": child.watch_for_crash,
                "Scheduler.run_event_loop": child.watch_for_crash,
                "Scheduler.get_init_info": child.get_init_info,
            },
            **main.snapshot_hooks(),
        }
    )


def _resolve_once(original: Original, record: Any) -> None:
    if not child.relay:  # A record that a child makes for itself is not an engine.
        main.attach(record)
    with main.guard() if main.owns(record) else contextlib.nullcontext():
        original(record)


def _publish(original: Original, /, server_args: Any, **options: Any) -> Any:
    context = original(server_args, **options)
    if main.owns(server_args):
        main.published()
    else:
        child.published(server_args, options["role"])
    return context


def _override(original: Original, context: Any, /, source: str, **fields: Any) -> None:
    original(context, source, **fields)
    if fields and not source.startswith(_PASSING) and context is get_context():
        (main if main.owns(context.server_args) else child).overridden(source, fields)
