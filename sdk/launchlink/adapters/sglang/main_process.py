"""Hooks for the process that resolves SGLang's configuration."""

from __future__ import annotations

import inspect
import os
import sys
from typing import Any

from sglang.srt.runtime_context import get_context
from sglang.srt.utils import network

from launchlink.adapters.sglang.resolver import Resolver
from launchlink.model.phases import Phase
from launchlink.runtime.boot import failure_in
from launchlink.runtime.hooks import Original
from launchlink.runtime.plugin import Plugged
from launchlink.runtime.settings import Settings
from launchlink.runtime.stop import BootStopped, in_one_line

_LOOPBACK = "127.0.0.1"  # For a host with no network at all.


class MainProcess(Plugged):
    """Only this process talks to the service."""

    def __init__(self) -> None:
        super().__init__(
            lambda: network.get_local_ip_auto(fallback=_LOOPBACK),
            lambda: network.get_local_ip_by_nic() or network.get_local_ip_by_remote() or _LOOPBACK,
        )
        self._resolver: Resolver | None = None
        self._warms_up = False

    def owns(self, record: Any) -> bool:
        return self.phase.live and self._resolver is not None and self._resolver.record is record

    def attach(self, record: Any) -> None:
        spent = vars(record).get("_resolution_finished") or vars(record).get("_resolution_failed")
        running = self.phase.live and self.phase is not Phase.RESOLVING
        if spent or running or self.owns(record):
            return
        if self._resolver:  # A record that was resolved to look at it, and never launched.
            self.boot.end()
        with in_one_line():
            if not (settings := Settings.read(os.environ)):
                return
            self._resolver = Resolver(record, settings)
        self._boot = self._resolver.boot
        record._launchlink = self.boot.mail_folder  # Pickles with the record, to each child.
        with self.guard():
            self._resolver.declare()

    def published(self) -> None:
        if self._resolver and self.phase is Phase.RESOLVING:
            with self.guard():
                self._resolver.published()

    def overridden(self, source: str, fields: dict[str, Any]) -> None:
        self.boot.override(source, fields)

    def launch_server(self, original: Original, *args: Any, **kwargs: Any) -> Any:
        """An HTTP server is ready when it has answered its warm-up request."""
        call = inspect.signature(original).bind(*args, **kwargs)
        callback = call.arguments.get("launch_callback")

        def warmed_up() -> None:
            self.ready()
            if callback:
                callback()

        call.arguments["launch_callback"] = warmed_up
        self._warms_up = True
        try:
            return original(*call.args, **call.kwargs)
        finally:
            self._warms_up = False

    def launch_subprocesses(
        self, original: Original, engine: type, server_args: Any, *args: Any, **kwargs: Any
    ) -> Any:
        self.attach(server_args)  # SGLang reads the record's log level before it resolves.
        if not self.owns(server_args):
            raise BootStopped(
                "another engine runs in this process"
                if self.phase.live
                else "this ServerArgs was resolved earlier, so no declaration can reach it. Build "
                "a new one, and call sglang.srt.plugins.load_plugins() before you resolve it"
            )
        with self.guard():
            result = original(engine, server_args, *args, **kwargs)
        # Several tokenizer workers warm up in processes of their own.
        if not self._warms_up or get_context().config_leaf("tokenizer_worker_num") > 1:
            self.ready()
        return result

    def launch_schedulers(self, original: Original, *args: Any, **kwargs: Any) -> Any:
        launched = original(*args, **kwargs)
        wait = launched[0].wait_for_ready

        def wait_and_settle() -> None:
            wait()
            self.boot.settle()
            if get_context().config_leaf("node_rank") > 0:  # A follower may never return.
                self.ready()

        launched[0].wait_for_ready = wait_and_settle
        return launched

    def kill_process_tree(self, original: Original, *args: Any, **kwargs: Any) -> Any:
        """Every way out of SGLang passes here, and some end in SIGKILL."""
        call = inspect.signature(original).bind(*args, **kwargs)
        call.apply_defaults()
        if self.phase.live and call.arguments["parent_pid"] in (None, os.getpid()):
            suicide = call.arguments["include_parent"] and call.arguments["parent_pid"]
            failure = failure_in(sys.exc_info()[1])
            self.boot.exit(failure or ("SGLang killed itself; see its log" if suicide else ""))
        return original(*args, **kwargs)

    def update_model_path_info(self, original: Original, manager: Any, *args: Any) -> None:
        """Called once every rank has the new weights. SGLang records these two nowhere else."""
        original(manager, *args)
        if self.phase.live:
            names = {
                "model_path": manager.model_path,
                "served_model_name": manager.served_model_name,
            }
            self.overridden("tokenizer.update_weights", names)


main = MainProcess()
