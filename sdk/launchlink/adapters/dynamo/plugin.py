"""What any engine's plugin does when Dynamo takes a snapshot of it."""

from __future__ import annotations

import contextlib
import ipaddress
import os
import socket
from collections.abc import Callable
from typing import Any

from launchlink.adapters.dynamo.switches import takes_snapshot
from launchlink.runtime.hooks import Hook, Need, Original
from launchlink.runtime.plugin import Plugin

# Dynamo refreshes these after a restore, and not the engine's own.
_HOST_VARIABLES = ("DYN_EVENT_PLANE_HOST", "DYN_TCP_RPC_HOST")
_GIVES = "a snapshot's phases"


class DynamoPlugin(Plugin):
    host_variable = ""
    """The engine's own, which says what its address is."""

    def detect_host(self) -> str:
        """This host's address, whatever `host_variable` says."""
        return self.own_host()

    def restored_host(self) -> str:
        hosts = (os.environ.get(name, "") for name in (*_HOST_VARIABLES, self.host_variable))
        return next(filter(_is_here, hosts), None) or self.detect_host()

    def serves_after_boot(self) -> bool:
        return not takes_snapshot()

    def snapshot_hooks(self) -> list[Hook]:
        """They follow Dynamo through its control folder."""
        calls: dict[str, Callable[..., Any]] = {
            "lifecycle:SnapshotConfig.run_lifecycle": self._run_lifecycle,
            "restore_context:apply_snapshot_restore_env": self._apply_restore_env,
        }
        return [
            Hook(f"dynamo.common.snapshot.{target}", call, Need.DESCRIBES, _GIVES)
            for target, call in calls.items()
            if takes_snapshot()
        ]

    def _run_lifecycle(self, original: Original, config: Any, controller: Any, *args: Any) -> Any:
        # Dynamo writes ready-for-snapshot right after the pause. A shadow engine resumes only once
        # it has won its election.
        controller.pause = self._then(controller.pause, self.detach)
        controller.resume = self._then(controller.resume, self.resumed)
        return original(config, controller, *args)

    def _apply_restore_env(self, original: Original, *args: Any, **kwargs: Any) -> Any:
        refreshed = original(*args, **kwargs)
        self.restored()
        return refreshed

    def _then(self, step: Callable[..., Any], afterwards: Callable[[], None]) -> Callable[..., Any]:
        async def both(*args: Any, **kwargs: Any) -> Any:
            result = await step(*args, **kwargs)
            with self.contained(_GIVES):
                afterwards()
            return result

        return both


def _is_here(host: str) -> bool:
    with contextlib.suppress(ValueError, OSError):
        address = ipaddress.ip_address(host)
        with socket.socket(socket.AF_INET6 if address.version == 6 else socket.AF_INET) as probe:
            probe.bind((host, 0))
        return not address.is_unspecified
    return False
