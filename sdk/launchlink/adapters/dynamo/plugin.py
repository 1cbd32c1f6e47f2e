"""What any engine's plugin does inside one of Dynamo's workers."""

from __future__ import annotations

import contextlib
import ipaddress
import os
import socket
from collections.abc import Callable
from typing import Any

from launchlink.adapters.dynamo.switches import is_worker, takes_snapshot
from launchlink.model.phases import Phase
from launchlink.runtime.hooks import Hook, Need, Original
from launchlink.runtime.plugin import READY, Plugin

# Dynamo refreshes these after a restore, and not the engine's own.
_HOST_VARIABLES = ("DYN_EVENT_PLANE_HOST", "DYN_TCP_RPC_HOST")
_SNAPSHOT = "dynamo.common.snapshot"
_REGISTER = "dynamo.llm:register_model"
_GIVES = "a snapshot's phases"


class DynamoPlugin(Plugin):
    host_variable = ""
    """The engine's variable that holds its host's address."""

    @property
    def under_dynamo(self) -> bool:
        return is_worker(self.kind)

    def detect_host(self) -> str:
        """This host's address, whatever `host_variable` says."""
        return self.own_host()

    def restored_host(self) -> str:
        hosts = (os.environ.get(name, "") for name in (*_HOST_VARIABLES, self.host_variable))
        return next(filter(_is_here, hosts), None) or self.detect_host()

    def serves_after_boot(self) -> bool:
        return not takes_snapshot()

    def registers(self) -> bool:
        """Whether this very process is to register the engine with Dynamo's frontend."""
        node = self.driver.boot.state.node
        return self.under_dynamo and _REGISTER not in self.missing and bool(node and not node.rank)

    def resolved(self) -> None:
        was_resolving = self.phase is Phase.RESOLVING
        super().resolved()
        if was_resolving and self.registers():
            self.paused("dynamo", "it has not registered with Dynamo")

    def dynamo_hooks(self) -> list[Hook]:
        """The hooks that follow Dynamo's registration and its steps for a snapshot."""
        hooks = []
        if self.under_dynamo:
            hooks.append(Hook(_REGISTER, self._register_model, Need.DESCRIBES, READY))
        if takes_snapshot():
            lifecycle = f"{_SNAPSHOT}.lifecycle:SnapshotConfig.run_lifecycle"
            restore = f"{_SNAPSHOT}.restore_context:apply_snapshot_restore_env"
            hooks.append(Hook(lifecycle, self._run_lifecycle, Need.DESCRIBES, _GIVES))
            hooks.append(Hook(restore, self._restore, Need.DESCRIBES, _GIVES))
        return hooks

    def _register_model(self, original: Original, /, *args: Any, **kwargs: Any) -> Any:
        return self.after(original(*args, **kwargs), lambda: self.paused("dynamo", ""), READY)

    def _hook_failed(self, hook: Hook, text: str, missing: bool) -> None:
        super()._hook_failed(hook, text, missing)
        # Without this hook, the engine would stay in standby for ever.
        if hook.target == _REGISTER:
            self.paused("dynamo", "")

    def _run_lifecycle(self, original: Original, config: Any, controller: Any, *args: Any) -> Any:
        # Dynamo writes ready-for-snapshot right after the pause. A shadow engine resumes only once
        # it has won its election.
        controller.pause = self._then(controller.pause, self.detach)
        controller.resume = self._then(controller.resume, self.resumed)
        return original(config, controller, *args)

    def _restore(self, original: Original, *args: Any, **kwargs: Any) -> Any:
        refreshed = original(*args, **kwargs)
        self.restored()
        return refreshed

    def _then(self, step: Callable[..., Any], afterwards: Callable[[], None]) -> Callable[..., Any]:
        return lambda *args, **kwargs: self.after(step(*args, **kwargs), afterwards, _GIVES)


def _is_here(host: str) -> bool:
    with contextlib.suppress(ValueError, OSError):
        address = ipaddress.ip_address(host)
        with socket.socket(socket.AF_INET6 if address.version == 6 else socket.AF_INET) as probe:
            probe.bind((host, 0))
        return not address.is_unspecified
    return False
