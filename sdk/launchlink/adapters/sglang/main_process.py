"""Hooks for the process that resolves SGLang's configuration."""

from __future__ import annotations

import contextlib
import inspect
import os
import sys
from typing import TYPE_CHECKING, Any

import sglang

from launchlink.adapters.dynamo.plugin import DynamoPlugin
from launchlink.adapters.sglang.child_process import RELAY, child
from launchlink.model.phases import Phase
from launchlink.runtime.errors import failure_in
from launchlink.runtime.hooks import Original

if TYPE_CHECKING:
    from launchlink.runtime.workers.relay import Relay

LAUNCH_SERVER = "sglang.srt.entrypoints.http_server:launch_server"
_LOOPBACK = "127.0.0.1"  # For a host with no network at all.


class MainProcess(DynamoPlugin):
    """Only this process talks to the service."""

    host_variable = "SGLANG_HOST_IP"

    def __init__(self) -> None:
        super().__init__("sglang", sglang.__version__)
        self._record: Any = None
        self._warms_up = False
        self._process = 0

    @property
    def is_main(self) -> bool:
        """Whether this process has begun an engine's boot, followed or not."""
        return self._process == os.getpid()

    def own_host(self) -> str:
        from sglang.srt.utils import network

        return str(network.get_local_ip_auto(fallback=_LOOPBACK))

    def detect_host(self) -> str:
        from sglang.srt.utils import network

        return network.get_local_ip_by_nic() or network.get_local_ip_by_remote() or _LOOPBACK

    def worker_relay(self) -> Relay | None:
        return child.relay

    def only_resolved(self) -> bool:
        return self.phase is Phase.RESOLVING

    def owns(self, record: Any) -> bool:
        return self.phase.live and self._record is record

    def attach(self, record: Any) -> None:
        from launchlink.adapters.sglang.adapter import SglangAdapter

        if self.owns(record) or child.relay:  # A record that a child makes is not an engine.
            return
        self._process = os.getpid()
        followed = self.begin(SglangAdapter(record))
        self._record = record if followed else self._record
        # It pickles with the record, to each child. It is plain, since records get dumped to files.
        vars(record)[RELAY] = tuple(self.driver.relay) if followed else ("", False)

    def resolve_once(self, original: Original, record: Any, *args: Any, **kwargs: Any) -> Any:
        spent = vars(record).get("_resolution_finished") or vars(record).get("_resolution_failed")
        # While an engine runs, a record may be resolved only to look at it.
        if not (spent or RELAY in vars(record) or (self.phase.live and not self.only_resolved())):
            self.attach(record)
        with self.guard() if self.owns(record) else contextlib.nullcontext():
            return original(record, *args, **kwargs)

    def launch_server(self, original: Original, *args: Any, **kwargs: Any) -> Any:
        """An HTTP server is ready when it has answered its warm-up request."""
        self._warms_up = True
        call = inspect.signature(original).bind(*args, **kwargs)
        call.apply_defaults()
        callback = call.arguments["launch_callback"]

        def warmed_up() -> None:
            with self.contained("the phase ready"):
                self.ready()
            if callback:
                callback()

        call.arguments["launch_callback"] = warmed_up
        try:
            return original(*call.args, **call.kwargs)
        finally:
            self._warms_up = False

    def launch_subprocesses(
        self, original: Original, engine: type, server_args: Any, *args: Any, **kwargs: Any
    ) -> Any:
        self.attach(server_args)  # SGLang reads the record's log level before it resolves.
        if not self.owns(server_args):
            return original(engine, server_args, *args, **kwargs)
        with self.guard():
            result = original(engine, server_args, *args, **kwargs)
        with self.contained("the phase ready"):
            self.settle()
            # Several tokenizer workers warm up in processes of their own.
            warms_up = self._warms_up or LAUNCH_SERVER in self.missing
            if not warms_up or _setting("tokenizer_worker_num") > 1:
                self.ready()
        return result

    def launch_schedulers(self, original: Original, *args: Any, **kwargs: Any) -> Any:
        launched = original(*args, **kwargs)
        wait = launched[0].wait_for_ready

        def wait_and_settle(*args: Any, **kwargs: Any) -> Any:
            result = wait(*args, **kwargs)
            with self.contained("the phase ready"):
                self.settle()
                if _setting("node_rank") > 0:  # A follower may never return.
                    self.ready()
            return result

        launched[0].wait_for_ready = wait_and_settle
        return launched

    def kill_process_tree(self, original: Original, *args: Any, **kwargs: Any) -> Any:
        """Every way out of SGLang passes here, and some end in SIGKILL."""
        call = inspect.signature(original).bind(*args, **kwargs)
        call.apply_defaults()
        if self.phase.live and call.arguments["parent_pid"] in (None, os.getpid()):
            suicide = call.arguments["include_parent"] and call.arguments["parent_pid"]
            failure = failure_in(sys.exc_info()[1])
            self.driver.exit(failure or ("SGLang killed itself; see its log" if suicide else ""))
        return original(*args, **kwargs)

    def update_model_path_info(
        self, original: Original, manager: Any, *args: Any, **kwargs: Any
    ) -> Any:
        """Called once every rank has the new weights. SGLang records these two nowhere else."""
        result = original(manager, *args, **kwargs)
        if self.phase.live:
            names = {key: getattr(manager, key) for key in ("model_path", "served_model_name")}
            self.driver.override("tokenizer.update_weights", names)
        return result


def _setting(key: str) -> Any:
    from sglang.srt.runtime_context import get_context

    return get_context().config_leaf(key)


main = MainProcess()
