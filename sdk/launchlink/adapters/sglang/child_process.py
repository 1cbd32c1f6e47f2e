"""Hooks for a scheduler, or another process that was handed the resolved record."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from launchlink.adapters import Channel, FieldChange, Original, Reading
from launchlink.adapters.sglang import effects
from launchlink.adapters.sglang.main_process import CHANNEL, main
from launchlink.model.values import to_value

# Sources of overrides that are not the engine's state.
PASSING = (
    "adaptive_spec.",  # For one graph capture or one batch, in the forward path.
    *("mamba_pool.", "paged_experts.sizing"),  # One rank's share of what the field means.
    "metrics_reporter.ipc_endpoint",  # It differs for each rank, and is in the view's `metrics`.
)
PAUSED = "generation is paused"


class ChildProcess:
    def __init__(self) -> None:
        self._is_scheduler = False
        self._scheduler: Any = None
        self._changes: dict[str, FieldChange] = {}
        self._loras: dict[str, str] = {}

    def published(self, record: Any, role: str) -> None:
        if not main.parent() and CHANNEL in vars(record):
            self._is_scheduler = role == "scheduler"
            folder, must_honour = vars(record)[CHANNEL]
            main.join(Channel(folder, must_honour and self._is_scheduler))

    def overridden(self, source: str, fields: dict[str, Any]) -> None:
        if self._scheduler:
            self._note(source, fields, at_run_time=True)
            self._tell()
        elif (parent := main.parent()) and not self._is_scheduler:
            parent.override(source, fields)

    def get_init_info(self, original: Original, scheduler: Any, *args: Any, **kwargs: Any) -> Any:
        self._started(scheduler)
        return original(scheduler, *args, **kwargs)

    def run_event_loop(self, original: Original, scheduler: Any, *args: Any, **kwargs: Any) -> Any:
        self._started(scheduler)  # In case this version lacks get_init_info.
        return self.watch_for_crash(original, scheduler, *args, **kwargs)

    def watch_for_crash(self, original: Original, *args: Any, **kwargs: Any) -> Any:
        with main.channel.guard():
            return original(*args, **kwargs)

    def pause_generation(self, original: Original, *args: Any, **kwargs: Any) -> Any:
        result = original(*args, **kwargs)
        main.channel.paused("scheduler", PAUSED)
        return result

    def continue_generation(self, original: Original, *args: Any, **kwargs: Any) -> Any:
        result = original(*args, **kwargs)
        main.channel.paused("scheduler", "")
        return result

    def move_memory(self, original: Original, updater: Any, *args: Any, **kwargs: Any) -> Any:
        """Releases memory, or takes it back. Either may be for only some kinds of it."""
        result = original(updater, *args, **kwargs)
        main.channel.paused("memory", "its memory is released" if updater.offload_tags else "")
        return result

    def change_loras(self, original: Original, *args: Any, **kwargs: Any) -> Any:
        result = original(*args, **kwargs)
        if self._scheduler:
            self._tell()
        return result

    def _started(self, scheduler: Any) -> None:
        from sglang.srt.runtime_context import get_context

        context = get_context()
        self.published(context.server_args, "scheduler")
        if self._scheduler or not main.parent():
            return
        for source, fields in context.overrides_log():
            if not source.startswith(PASSING):
                self._note(source, fields)
        for source, folded in effects.folded(context.config_leaf, context.server_args):
            self._note(source, folded)
        self._scheduler = scheduler
        self._tell()
        main.join(Channel(main.channel.folder))  # It has booted, so nothing stops it now.

    def _note(self, source: str, fields: Any, at_run_time: bool = False) -> None:
        self._changes |= {
            k: FieldChange(source, to_value(v), at_run_time) for k, v in fields.items()
        }

    def _tell(self) -> None:
        """It is described in full, since its role and its limits can change while it runs."""
        from launchlink.adapters.sglang.scheduler import describe, lora_keys

        facts, cuts = describe(self._scheduler)
        reading = Reading()
        before, self._loras = (
            self._loras,
            reading.fact("LoRAs", lambda: lora_keys(self._scheduler)) or {},
        )
        if self._loras != before:
            main.channel.loras({**dict.fromkeys(before), **self._loras})
        facts = replace(facts, notices=(*facts.notices, *reading.notices))
        later = {key: change for key, change in self._changes.items() if change.at_run_time}
        main.channel.describe(facts, {**self._changes, **cuts, **later})


child = ChildProcess()
