"""Every hook that the plugin needs, and those that run in vLLM's child processes."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import Any

from launchlink.adapters.vllm import fields
from launchlink.adapters.vllm.handover import inherited
from launchlink.adapters.vllm.main_process import laid_over, main
from launchlink.model.errors import BootRefused
from launchlink.model.resolution import Entry, Origin
from launchlink.model.values import same
from launchlink.runtime import hooks
from launchlink.runtime.hooks import Original
from launchlink.runtime.workers.ranks import Change
from launchlink.runtime.workers.relay import Relay

_HANDSHAKE = "engine_core_handshake"


def install() -> None:
    hooks.install(
        {
            "vllm.engine.arg_utils": {"EngineArgs.create_engine_config": _create_engine_config},
            "vllm.v1.engine.core_client": {
                "MPClient.__init__": main.connect,
                "InprocClient.__init__": main.connect,
                "MPClient.shutdown": main.shutdown,
            },
            "vllm.v1.executor.abstract": {"Executor.__init__": _watch_for_crash},
            "vllm.v1.engine.core": {
                # Not __init__: a spawned core loads its plugins from inside that.
                "EngineCore._initialize_kv_caches": _watch_for_crash,
                "EngineCore._initialize_effective_attention_block_size": _core_has_settled,
                "EngineCoreProc.run_busy_loop": _core_runs,
                "DPEngineCoreProc.run_busy_loop": _core_runs,
                "EngineCore.shutdown": _core_shuts_down,
            },
            "vllm.entrypoints.launchers.launcher": {
                "setup_server": main.setup_server,
                "NoSignalServer.startup": _server_starts,
            },
            **main.snapshot_hooks(),
        }
    )


def _create_engine_config(original: Original, args: Any, *rest: Any, **more: Any) -> Any:
    handover = inherited()
    if not handover or handover.process == os.getpid():
        return main.create_engine_config(original, args, *rest, **more)
    with laid_over(args, handover.arguments):  # One of several API servers.
        return original(args, *rest, **more)


def _core_has_settled(original: Original, core: Any) -> None:
    """The earliest point at which a lost requirement shows, and before any client is told."""
    original(core)
    # A core in a process of its own validates its config once more, and may yet fail.
    _answer_for(core, final=not hasattr(core, "run_busy_loop"))


def _core_runs(original: Original, core: Any) -> Any:
    _answer_for(core, final=True)
    return _watch_for_crash(original, core)


def _answer_for(core: Any, final: bool) -> None:
    from launchlink.adapters.vllm.core import SETTLED, describe

    if not (handover := inherited()):
        return
    relay, before = Relay(handover.folder, handover.secrecy), handover.resolution
    with relay.watching():
        now = relay.redactor.fields(fields.built(core.vllm_config, before.raw, SETTLED))
        rank = describe(core, handover.dp_size)
        if rank.kv:  # With hybrid cache groups, block_size is only the least of their pages.
            now["page_size"] = rank.kv.page_size
        changed = {key: value for key, value in now.items() if not same(value, before.fields[key])}
        # Here, since with several API servers or none, no other process could stop it in time.
        blockers = before.extended([Entry(_HANDSHAKE, changed)]).blockers()
        if final or blockers:
            changes = {
                key: Change(_HANDSHAKE, value, Origin.ENGINE) for key, value in changed.items()
            }
            relay.describe(replace(rank, changes=changes))
        if blockers:
            raise BootRefused(blockers)


def _watch_for_crash(original: Original, *args: Any, **kwargs: Any) -> Any:
    if not (handover := inherited()):
        return original(*args, **kwargs)
    with Relay(handover.folder).watching():
        return original(*args, **kwargs)


def _core_shuts_down(original: Original, core: Any) -> Any:
    if handover := inherited():
        Relay(handover.folder).gone()
    return original(core)


async def _server_starts(original: Original, *args: Any, **kwargs: Any) -> None:
    await original(*args, **kwargs)
    if handover := inherited():
        Relay(handover.folder).listening()
