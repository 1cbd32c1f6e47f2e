"""Hooks for vLLM's cores and workers. Some of them run in the main process too."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any

from launchlink.adapters import READY, STANDBY, BootStopped, Facts, FieldChange, Original
from launchlink.adapters.vllm.handover import Handover, channel, inherited
from launchlink.adapters.vllm.main_process import main
from launchlink.model.errors import BootRefused

_ANSWERS = "_launchlink_answers"
_DESCRIBED = "_launchlink_described"
_LORAS = "_launchlink_loras"


def core_has_settled(original: Original, core: Any, *args: Any, **kwargs: Any) -> Any:
    """The earliest point at which a lost requirement shows, and before any client is told."""
    from launchlink.adapters.vllm import core as reader

    result = original(core, *args, **kwargs)
    if handover := inherited():  # Its workers are asked now, since later they may be asleep.
        with main.attempt("what its workers hold"):
            vars(core)[_ANSWERS] = reader.ask_workers(core, handover)
    # A core in a process of its own validates its config once more, and may yet fail.
    _describe(core, final=not hasattr(core, "run_busy_loop"))
    return result


def core_runs(original: Original, core: Any, *args: Any, **kwargs: Any) -> Any:
    _describe(core, final=True)
    return watch_for_crash(original, core, *args, **kwargs)


def core_pauses_or_resumes(original: Original, core: Any, *args: Any, **kwargs: Any) -> Any:
    """Sleep, waking and checkpoints all go through these two."""
    result = original(core, *args, **kwargs)
    channel().paused("core", "it is paused or asleep" if core.is_sleeping() else "")
    return result


def set_weight_version(original: Original, core: Any, *args: Any, **kwargs: Any) -> Any:
    result = original(core, *args, **kwargs)
    if described := vars(core).get(_DESCRIBED):
        facts, changes = described
        updated = FieldChange("update_weight_version", core.get_weight_version(), at_run_time=True)
        channel().describe(facts, {**changes, "weight_version": updated})
    return result


def core_adds_lora(original: Original, core: Any, lora: Any) -> Any:
    added = original(core, lora)
    if added:
        vars(core).setdefault(_LORAS, {})[lora.lora_int_id] = lora.lora_name
        channel().loras({lora.lora_name: lora.lora_path})
    return added


def core_removes_lora(original: Original, core: Any, number: int) -> Any:
    removed = original(core, number)
    names = vars(core).get(_LORAS, {})
    name = names.pop(number, None)
    if name and name not in names.values():
        channel().loras({name: None})
    return removed


def core_shuts_down(original: Original, *args: Any, **kwargs: Any) -> Any:
    channel().gone()
    return original(*args, **kwargs)


def watch_for_crash(original: Original, *args: Any, **kwargs: Any) -> Any:
    with channel().guard():
        return original(*args, **kwargs)


def worker_gets_its_cache(original: Original, wrapper: Any, *args: Any, **kwargs: Any) -> Any:
    """On a node that has no engine core, each worker reports its own numbers."""
    result = original(wrapper, *args, **kwargs)
    if (handover := inherited()) and handover.place and handover.place.workers:
        worker, paused = wrapper.worker, functools.partial(handover.channel.paused, "worker")
        _follow(worker, "compile_or_warm_up_model", lambda: _describe_worker(worker, handover))
        _follow(worker, "sleep", lambda: paused("it is asleep"))
        _follow(worker, "wake_up", lambda: paused(""))
    return result


def _describe(core: Any, final: bool) -> None:
    from launchlink.adapters.vllm import core as reader

    if handover := inherited():
        vars(core)[_DESCRIBED] = reader.describe(core, handover, vars(core).get(_ANSWERS))
        facts, changes = vars(core)[_DESCRIBED]
        _report(facts, changes, handover, final)


def _describe_worker(worker: Any, handover: Handover) -> None:
    from launchlink.adapters.vllm import core, effects, workers

    before = handover.resolution.fields
    held = workers.changed([workers.question(workers.paths(before))(worker)], before)
    for _, shadowed in effects.shadowed({**before, **held}):
        held |= shadowed
    changes = {key: FieldChange(core.WORKER, value) for key, value in held.items()}
    try:
        _report(Facts(), changes, handover, final=True)
    except BootStopped as stop:  # A worker outlives any Exception, and so would its node.
        raise SystemExit(str(stop)) from None


def _report(
    facts: Facts, changes: Mapping[str, FieldChange], handover: Handover, final: bool
) -> None:
    """Stops this process if a requirement was lost. No other process could do so in time."""
    from launchlink.adapters.vllm import effects
    from launchlink.model.resolution import Entry

    rules = [Entry(change.source, {key: change.value}) for key, change in changes.items()]
    respells = functools.partial(effects.respells, handover.arguments)
    lost = handover.resolution.with_rules(rules, respells).blockers()
    if final or lost:
        handover.channel.describe(facts, changes)
    if lost:
        with handover.channel.guard():
            raise BootStopped(BootRefused(lost))


def _follow(worker: Any, name: str, then: Callable[[], None]) -> None:
    """Its class is the operator's choice, so no hook can name it."""
    if not (method := getattr(worker, name, None)):
        return

    def both(*args: Any, **kwargs: Any) -> Any:
        result = method(*args, **kwargs)
        with main.attempt(f"{READY} or {STANDBY}"):
            then()
        return result

    setattr(worker, name, both)
