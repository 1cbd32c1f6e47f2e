"""The boot that a plugin follows in an engine's main process, whichever engine that is."""

from __future__ import annotations

import contextlib
import ipaddress
import os
import socket
import sys
from collections.abc import Callable, Iterator
from typing import Any

from launchlink.model.errors import BootRefused
from launchlink.model.phases import Phase
from launchlink.runtime.boot import Boot
from launchlink.runtime.hooks import Original, Table
from launchlink.runtime.stop import in_one_line

# A snapshot brings the old host's variables along. Dynamo refreshes only the first two.
_HOST_VARIABLES = ("DYN_EVENT_PLANE_HOST", "DYN_TCP_RPC_HOST", "SGLANG_HOST_IP", "VLLM_HOST_IP")


class Plugged:
    def __init__(self, own_host: Callable[[], str], detect_host: Callable[[], str]) -> None:
        """`own_host` is the engine's own answer. `detect_host` ignores its variables."""
        self._own_host = own_host
        self._detect_host = detect_host
        self._boot: Boot | None = None
        self._expected = 0

    @property
    def boot(self) -> Boot:
        assert self._boot
        return self._boot

    @property
    def phase(self) -> Phase:
        """Stopped where there is no boot, as in a child."""
        return self._boot.state.phase if self._boot and self._boot.here else Phase.STOPPED

    @contextlib.contextmanager
    def guard(self) -> Iterator[None]:
        with in_one_line(), self.boot.guard():
            yield

    def ready(self) -> None:
        # A worker that Dynamo is about to checkpoint takes no request before its restore.
        if self.phase is Phase.RESOLVED and not dynamo_takes_snapshot():
            self.boot.serve(self._own_host)

    @property
    def awaits_ranks(self) -> bool:
        return self.phase is Phase.RESOLVED and len(self.boot.workers.ranks) < self._expected

    def expect(self, ranks: int, front_end: bool) -> None:
        """For an engine whose main process is not told when it is up.

        It is ready once this many ranks have spoken, and its front end listens if it has one.
        """

        def advance() -> None:
            if self.phase is Phase.RESOLVED and not self.awaits_ranks:
                with contextlib.suppress(BootRefused):  # The rank that lost it stops the engine.
                    self.boot.settle()
                    if self.boot.workers.listening or not front_end:
                        self.ready()

        self._expected, self.boot.on_message = ranks, advance

    def detach(self) -> None:
        """Before a checkpoint. On return this process has no socket or thread of gRPC's."""
        if self.phase.live:
            self.boot.detach()

    def restored(self) -> None:
        """After a restore, once the environment is refreshed: a new incarnation, in standby."""
        if self.phase.live:
            self.boot.restored(os.environ)

    def resumed(self) -> None:
        """Once the restored engine takes requests."""
        hosts = (os.environ.get(variable, "") for variable in _HOST_VARIABLES)
        if self.phase.live:
            self.boot.serve(lambda: next(filter(_is_here, hosts), None) or self._detect_host())

    def snapshot_hooks(self) -> Table:
        """Hooks that follow Dynamo through its control folder."""

        def run_lifecycle(original: Original, config: Any, controller: Any, *args: Any) -> Any:
            # Dynamo writes ready-for-snapshot right after the pause. A shadow engine resumes
            # only once it has won its election.
            controller.pause = _then(controller.pause, self.detach)
            controller.resume = _then(controller.resume, self.resumed)
            return original(config, controller, *args)

        def apply_restore_env(original: Original) -> Any:
            refreshed = original()
            self.restored()
            return refreshed

        home = "dynamo.common.snapshot"
        hooks: Table = {
            f"{home}.lifecycle": {"SnapshotConfig.run_lifecycle": run_lifecycle},
            f"{home}.restore_context": {"apply_snapshot_restore_env": apply_restore_env},
        }
        return hooks if dynamo_takes_snapshot() else {}


def dynamo_takes_snapshot() -> bool:
    under_dynamo = "dynamo.common.snapshot.lifecycle" in sys.modules
    return under_dynamo and bool(os.environ.get("DYN_SNAPSHOT_CONTROL_DIR"))


def _then(step: Callable[..., Any], afterwards: Callable[[], None]) -> Callable[..., Any]:
    async def both(*args: Any, **kwargs: Any) -> Any:
        result = await step(*args, **kwargs)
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
