"""Hooks for the process that resolves SGLang's configuration."""

from __future__ import annotations

import contextlib
import inspect
import os
import sys
from collections.abc import Callable, Mapping
from typing import Any

import sglang

from launchlink.adapters import READY, Channel, Original, Phase
from launchlink.adapters.dynamo.plugin import DynamoPlugin

CHANNEL = "_launchlink"
"""The attribute of the record that carries the channel."""
LAUNCH_SERVER = "sglang.srt.entrypoints.http_server:launch_server"
_WARM_UP = 1800.0  # The longest that SGLang itself allows for a warm-up.
_WORKERS = "tokenizer_worker_num"
_LOOPBACK = "127.0.0.1"  # For a host with no network at all.


class MainProcess(DynamoPlugin):
    """Only this process talks to the service."""

    host_variable = "SGLANG_HOST_IP"

    def __init__(self) -> None:
        super().__init__("sglang", sglang.__version__)
        self._record: Any = None
        self._launching = False
        self._serves_http = False
        self._hears_of_warm_up = False
        self._process = 0

    @property
    def is_main(self) -> bool:
        """Whether this process has begun a boot, even one that launchlink does not report on."""
        return self._process == os.getpid()

    def engine_host(self) -> str:
        from sglang.srt.utils import network

        return str(network.get_local_ip_auto(fallback=_LOOPBACK))

    def detect_host(self) -> str:
        from sglang.srt.utils import network

        return network.get_local_ip_by_nic() or network.get_local_ip_by_remote() or _LOOPBACK

    def only_resolved(self) -> bool:
        return self.phase is Phase.RESOLVING

    def registers(self) -> bool:
        """With several tokenizer workers, each of those registers."""
        return super().registers() and self.resolution.fields[_WORKERS] == 1

    def settle(self) -> bool:
        if not (heard := super().settle()):
            from launchlink.adapters.sglang.scheduler import CUTBACKS

            fields = self.resolution.fields
            self.unconfirmed(key for key in CUTBACKS if fields.get(key) is not None)
        return heard

    def owns(self, record: Any) -> bool:
        return self.phase.live and self._record is record

    def attach(self, record: Any) -> None:
        from launchlink.adapters.sglang.adapter import SglangAdapter

        # A ServerArgs that a child process builds does not start an engine.
        if self.owns(record) or self.parent():
            return
        self._process = os.getpid()
        followed = self.begin(SglangAdapter(record))
        self._record = record if followed else self._record
        # It pickles with the record, to each child. It is plain, since records get dumped to files.
        vars(record)[CHANNEL] = tuple(self.channel if followed else Channel())

    def resolve_once(self, original: Original, record: Any, *args: Any, **kwargs: Any) -> Any:
        spent = vars(record).get("_resolution_finished") or vars(record).get("_resolution_failed")
        # While an engine runs, a record may be resolved only to look at it.
        if not (spent or CHANNEL in vars(record) or (self.phase.live and not self.only_resolved())):
            self.attach(record)
        with self.guard() if self.owns(record) else contextlib.nullcontext():
            return original(record, *args, **kwargs)

    def published(self, role: str) -> None:
        self.resolved()
        if role == "encoder" and self.phase is Phase.RESOLVED:  # It has no scheduler.
            self.settle()
            if self.under_dynamo:  # It opens no port there.
                self.ready()
            else:
                self._ready_once(_grpc_answers if _serves_grpc(self._record) else _is_healthy)

    def overridden(self, source: str, fields: Mapping[str, Any]) -> None:
        # While it launches no request has come yet, so the change is one of SGLang's rules.
        self.changed(source, fields, at_run_time=not self._launching)

    def launch_server(self, original: Original, *args: Any, **kwargs: Any) -> Any:
        """An HTTP server is ready when it has answered its warm-up request."""
        self._serves_http = True
        call = inspect.signature(original).bind(*args, **kwargs)
        call.apply_defaults()
        callback = call.arguments["launch_callback"]

        def warmed_up() -> None:
            with self.attempt(READY):
                self._warmed_up()
            if callback:
                callback()

        call.arguments["launch_callback"] = warmed_up
        self._hears_of_warm_up = True
        try:
            return original(*call.args, **call.kwargs)
        finally:
            self._serves_http = self._hears_of_warm_up = False

    def launch_subprocesses(
        self, original: Original, engine: type, server_args: Any, *args: Any, **kwargs: Any
    ) -> Any:
        self.attach(server_args)  # SGLang reads the record's log level before it resolves.
        if not self.owns(server_args):
            return original(engine, server_args, *args, **kwargs)
        self._launching = True
        try:
            with self.guard():
                result = original(engine, server_args, *args, **kwargs)
        finally:
            self._launching = False
        with self.attempt(READY):
            self.settle()
            self._launched()
        return result

    def launch_for_grpc(self, original: Original, *args: Any, **kwargs: Any) -> Any:
        """The external gRPC servicer starts the schedulers itself."""
        with self.guard():
            result = original(*args, **kwargs)
        self.settle()
        if self.phase is Phase.RESOLVED and _setting("node_rank"):
            self.ready()
        else:
            self._ready_once(_grpc_answers)
        return result

    def launch_schedulers(self, original: Original, *args: Any, **kwargs: Any) -> Any:
        launched = original(*args, **kwargs)
        wait = launched[0].wait_for_ready

        def wait_and_settle(*args: Any, **kwargs: Any) -> Any:
            result = wait(*args, **kwargs)
            with self.attempt(READY):
                self.settle()
                if _setting("node_rank") > 0:  # A follower may never return.
                    self.ready()
            return result

        launched[0].wait_for_ready = wait_and_settle
        return launched

    def kill_process_tree(self, original: Original, *args: Any, **kwargs: Any) -> Any:
        """SGLang calls this however it shuts down, and sometimes sends SIGKILL right afterwards."""
        call = inspect.signature(original).bind(*args, **kwargs)
        call.apply_defaults()
        if self.phase.live and call.arguments["parent_pid"] in (None, os.getpid()):
            suicide = call.arguments["include_parent"] and call.arguments["parent_pid"]
            self.end("SGLang killed itself; see its log" if suicide else "", sys.exc_info()[1])
        return original(*args, **kwargs)

    def update_model_path_info(
        self, original: Original, manager: Any, *args: Any, **kwargs: Any
    ) -> Any:
        """Called once every rank has the new weights. SGLang records these two nowhere else."""
        result = original(manager, *args, **kwargs)
        if self.phase.live:
            names = {key: getattr(manager, key) for key in ("model_path", "served_model_name")}
            self.changed("tokenizer.update_weights", names, at_run_time=True)
        return result

    def _launched(self) -> None:
        from sglang.srt.environ import envs

        if _setting("use_ray"):
            self.not_ready("its schedulers run under Ray, where launchlink cannot ask them")
        elif not (self._serves_http or LAUNCH_SERVER in self.missing):
            self.ready()
        elif not self._hears_of_warm_up or _setting(_WORKERS) > 1 or envs.SGLANG_RUST_SERVER.get():
            self._hears_of_warm_up = False  # These warm up in other processes.
            self._ready_once(_is_healthy)

    def _warmed_up(self) -> None:
        if not (self._hears_of_warm_up and self.phase is Phase.RESOLVED):
            return
        if _is_up():
            self.channel.listening(_url(_is_up))
            self.ready()
        # A prefill or decode keeps running after a failed warm-up, and may still pass a health
        # check.
        else:
            self.not_ready("its warm-up request failed; see its log")
            self._ready_once(_is_up)

    def _ready_once(self, answers: Callable[[], bool]) -> None:
        if self.phase is Phase.RESOLVED:
            from launchlink.adapters.probes import announce_once

            self.expect(0, 1)
            announce_once(self, answers, _url(answers), patience=_WARM_UP)


def _url(answers: Callable[[], bool]) -> str:
    """The URL of the server that this probe asks."""
    from launchlink.adapters.probes import url_of

    scheme = "grpc" if answers is _grpc_answers else "http"
    if _setting("ssl_certfile"):
        scheme += "s"
    return url_of(scheme, (_setting("host"), _setting("port")))


def _is_up() -> bool:
    from sglang.srt.entrypoints.http_server import get_global_state

    return bool(get_global_state().tokenizer_manager.server_status.name == "Up")


def _is_healthy() -> bool:
    from launchlink.adapters.probes import is_healthy

    return is_healthy(_setting("host"), _setting("port"), tls=bool(_setting("ssl_certfile")))


def _grpc_answers() -> bool:
    from launchlink.adapters.probes import accepts, serves_grpc

    address = _setting("host"), _setting("port")
    return accepts(address) if _setting("ssl_certfile") else serves_grpc(*address)


def _serves_grpc(record: Any) -> bool:
    return bool(getattr(record, "smg_grpc_mode", False) or record.grpc_mode)


def _setting(key: str) -> Any:
    from sglang.srt.runtime_context import get_context

    return get_context().config_leaf(key)


main = MainProcess()
