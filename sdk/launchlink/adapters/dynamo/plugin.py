"""What any engine's plugin does inside one of Dynamo's workers."""

from __future__ import annotations

import contextlib
import ipaddress
import os
import socket
from collections.abc import Callable
from typing import Any

from launchlink.adapters import READY, Hook, Need, Original, Phase, Plugin
from launchlink.adapters.dynamo.switches import is_worker, takes_snapshot

# Dynamo refreshes these after a restore, and not the engine's own.
_HOST_VARIABLES = ("DYN_EVENT_PLANE_HOST", "DYN_TCP_RPC_HOST")
_SNAPSHOT = "dynamo.common.snapshot"
_REGISTER = "dynamo.llm:register_model"
_GIVES = "a snapshot's phases"


class DynamoPlugin(Plugin):
    host_variable = ""
    """The engine's variable that holds its host's address."""
    _resumed = False

    @property
    def under_dynamo(self) -> bool:
        return is_worker(self.kind)

    def engine_host(self) -> str:
        """This host's address, as the engine has it."""
        raise NotImplementedError

    def detect_host(self) -> str:
        """This host's address, whatever `host_variable` says."""
        raise NotImplementedError

    def own_host(self) -> str:
        if not self._resumed:
            return self.engine_host()
        # A restore brings the old host's variables along.
        hosts = (os.environ.get(name, "") for name in (*_HOST_VARIABLES, self.host_variable))
        return next(filter(_is_here, hosts), None) or self.detect_host()

    def ready(self) -> None:
        if takes_snapshot():  # It is about to be checkpointed, and takes no request until then.
            self.settle()
        else:
            super().ready()

    def resumed(self) -> None:
        self._resumed = True
        super().resumed()

    def registers(self) -> bool:
        """Whether this very process is to register the engine with Dynamo's frontend."""
        node = self.state.node
        return self.under_dynamo and _REGISTER not in self.missing and bool(node and not node.rank)

    def resolved(self) -> None:
        was_resolving = self.phase is Phase.RESOLVING
        super().resolved()
        if was_resolving and self.registers():
            self.channel.paused("dynamo", "it has not registered with Dynamo")

    def dynamo_hooks(self) -> list[Hook]:
        """The hooks that follow Dynamo's registration and its steps for a snapshot."""
        hooks = []
        if self.under_dynamo:
            # Without this hook, the engine would stay in standby for ever.
            registers = self._register_model
            hooks.append(Hook(_REGISTER, registers, Need.DESCRIBES, READY, self._registered))
        if takes_snapshot():
            lifecycle = f"{_SNAPSHOT}.lifecycle:SnapshotConfig.run_lifecycle"
            restore = f"{_SNAPSHOT}.restore_context:apply_snapshot_restore_env"
            hooks.append(Hook(lifecycle, self._run_lifecycle, Need.DESCRIBES, _GIVES))
            hooks.append(Hook(restore, self._restore, Need.DESCRIBES, _GIVES))
        return hooks

    def _register_model(self, original: Original, /, *args: Any, **kwargs: Any) -> Any:
        return self.after(original(*args, **kwargs), self._registered, READY)

    def _registered(self) -> None:
        self.channel.paused("dynamo", "")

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
