"""Every hook of the plugin, and those that run in vLLM's child processes."""

from __future__ import annotations

import os
from collections.abc import Awaitable
from typing import Any

from launchlink.adapters.vllm.handover import inherited
from launchlink.adapters.vllm.main_process import SETUP_SERVER, laid_over, main
from launchlink.runtime.errors import BootStopped
from launchlink.runtime.hooks import Hook, Need, Original

_CLIENT = "vllm.v1.engine.core_client"
_CORE = "vllm.v1.engine.core"
_CRASH = "the reason for a crash"
_NUMBERS = "the cores' numbers"


def table() -> list[Hook]:
    begins, verifies, describes = Need
    return [
        Hook(
            "vllm.engine.arg_utils:EngineArgs.create_engine_config",
            _create_engine_config,
            begins,
            "the view",
        ),
        Hook(
            f"{_CORE}:EngineCore._initialize_effective_attention_block_size",
            _core_has_settled,
            verifies,
            _NUMBERS,
        ),
        Hook(f"{_CORE}:EngineCoreProc.run_busy_loop", _core_runs, verifies, _NUMBERS),
        Hook(f"{_CORE}:DPEngineCoreProc.run_busy_loop", _core_runs, verifies, _NUMBERS),
        # Not __init__: a spawned core loads its plugins from inside that.
        Hook(f"{_CORE}:EngineCore._initialize_kv_caches", _watch_for_crash, describes, _CRASH),
        Hook("vllm.v1.executor.abstract:Executor.__init__", _watch_for_crash, describes, _CRASH),
        Hook(f"{_CLIENT}:MPClient.__init__", main.connect, describes, _CRASH),
        Hook(f"{_CLIENT}:InprocClient.__init__", main.connect, describes, _CRASH),
        Hook(f"{_CLIENT}:MPClient.shutdown", main.shutdown, describes, "the end"),
        Hook(f"{_CORE}:EngineCore.shutdown", _core_shuts_down, describes, "the end"),
        Hook(SETUP_SERVER, main.setup_server, describes, "the phase ready"),
        Hook(
            "vllm.entrypoints.launchers.launcher:NoSignalServer.startup",
            _server_starts,
            describes,
            "the phase ready",
        ),
        *main.snapshot_hooks(),
    ]


def install() -> None:
    main.install(table())


def _create_engine_config(original: Original, args: Any, *rest: Any, **more: Any) -> Any:
    handover = inherited()
    if not handover or handover.process == os.getpid():
        return main.create_engine_config(original, args, *rest, **more)
    with laid_over(args, handover.arguments):  # One of several API servers.
        return original(args, *rest, **more)


def _core_has_settled(original: Original, core: Any, *args: Any, **kwargs: Any) -> Any:
    """The earliest point at which a lost requirement shows, and before any client is told."""
    result = original(core, *args, **kwargs)
    # A core in a process of its own validates its config once more, and may yet fail.
    _answer_for(core, final=not hasattr(core, "run_busy_loop"))
    return result


def _core_runs(original: Original, core: Any, *args: Any, **kwargs: Any) -> Any:
    _answer_for(core, final=True)
    return _watch_for_crash(original, core, *args, **kwargs)


def _answer_for(core: Any, final: bool) -> None:
    if not (handover := inherited()):
        return
    from launchlink.adapters.vllm.core import describe, lost_requirements

    rank = describe(core, handover.dp_size, handover.resolution)
    # Here, since with several API servers or none, no other process could stop it in time.
    lost = lost_requirements(rank, handover.resolution)
    if final or lost:
        handover.relay.describe(rank)
    if lost:
        with handover.relay.watching():
            raise BootStopped(lost)


def _watch_for_crash(original: Original, *args: Any, **kwargs: Any) -> Any:
    if not (handover := inherited()):
        return original(*args, **kwargs)
    with handover.relay.watching():
        return original(*args, **kwargs)


def _core_shuts_down(original: Original, *args: Any, **kwargs: Any) -> Any:
    if handover := inherited():
        handover.relay.gone()
    return original(*args, **kwargs)


def _server_starts(original: Original, *args: Any, **kwargs: Any) -> Awaitable[Any]:
    async def then_tell(starting: Awaitable[Any]) -> Any:
        result = await starting
        with main.contained("the phase ready"):
            if handover := inherited():
                handover.relay.listening()
        return result

    return then_tell(original(*args, **kwargs))
