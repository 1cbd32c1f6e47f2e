"""Follows one SGLang engine through its life, by hooks in each of its processes."""

from __future__ import annotations

import contextlib
import inspect
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any

from sglang.srt.runtime_context import get_context

from launchlink.adapters.sglang import hooks
from launchlink.adapters.sglang.resolver import Resolver
from launchlink.engine.boot import Boot, failure_in
from launchlink.engine.ranks import combine
from launchlink.engine.relay import Relay
from launchlink.engine.settings import Settings
from launchlink.model.errors import LaunchlinkError
from launchlink.model.phases import Phase
from launchlink.model.resolution import Origin

Original = Callable[..., Any]

# Overrides that last a moment, or hold one rank's share of a value.
_NOT_THE_ENGINES = ("adaptive_spec.", "mamba_pool.per_dp_shard", "metrics_reporter.ipc_endpoint")


class BootStopped(LaunchlinkError, SystemExit):
    """A program that builds an Engine can catch it. Uncaught, it is one line and status 1."""

    def __init__(self, cause: object) -> None:
        SystemExit.__init__(self, f"launchlink stopped the boot: {cause}")


def install() -> None:
    main, child = _Main(), _Child()

    def publish(original: Original, record: Any, **options: Any) -> Any:
        context = original(record, **options)
        if main.owns(record):
            main.published()
        else:
            child.published(record, options["role"])
        return context

    def override(original: Original, context: Any, /, source: str, **fields: Any) -> None:
        original(context, source, **fields)
        if fields and not source.startswith(_NOT_THE_ENGINES) and context is get_context():
            (main if main.owns(context.server_args) else child).overridden(source, fields)

    def resolve_once(original: Original, record: Any) -> None:
        if not child.relay:  # A record that a child makes for itself is not an engine.
            main.attach(record)
        with main.guard() if main.owns(record) else contextlib.nullcontext():
            original(record)

    hooks.install(
        {
            "sglang.srt.server_args": {"ServerArgs.resolve_once": resolve_once},
            "sglang.srt.runtime_context": {"publish": publish, "RuntimeContext.override": override},
            "sglang.srt.utils": {"kill_process_tree": main.kill_process_tree},
            "sglang.srt.entrypoints.engine": {
                "Engine._launch_subprocesses": main.launch_subprocesses,
                "Engine._launch_scheduler_processes": main.launch_schedulers,
            },
            "sglang.srt.entrypoints.http_server": {"launch_server": main.launch_server},
            "sglang.srt.managers.scheduler": {
                "Scheduler.__init__": child.watch_for_crash,
                "Scheduler.run_event_loop": child.watch_for_crash,
                "Scheduler.get_init_info": child.get_init_info,
            },
        }
    )


class _Main:
    """The process that resolves the configuration. Only it talks to the service."""

    def __init__(self) -> None:
        self._resolver: Resolver | None = None
        self._warms_up = False

    @property
    def _boot(self) -> Boot:
        assert self._resolver
        return self._resolver.boot

    @property
    def _phase(self) -> Phase:
        return self._boot.state.phase if self._resolver else Phase.STOPPED

    def owns(self, record: Any) -> bool:
        return self._phase.live and self._resolver is not None and self._resolver.record is record

    def attach(self, record: Any) -> None:
        spent = vars(record).get("_resolution_finished") or vars(record).get("_resolution_failed")
        running = self._phase.live and self._phase is not Phase.RESOLVING
        if spent or running or self.owns(record):
            return
        if self._resolver:  # A record that was resolved to look at it, and never launched.
            self._boot.end()
        with _in_one_line():
            if not (settings := Settings.read(os.environ)):
                return
            self._resolver = Resolver(record, settings)
        record._launchlink = self._boot.relay  # Pickles with the record, to each child.
        with self.guard():
            self._resolver.declare()

    @contextlib.contextmanager
    def guard(self) -> Iterator[None]:
        with _in_one_line(), self._boot.guard():
            yield

    def published(self) -> None:
        from launchlink.adapters.sglang.scheduler import check_event_ports

        if self._resolver and self._phase is Phase.RESOLVING:
            with self.guard():
                self._boot.resolved(self._resolver.decisions())
                check_event_ports(get_context().config_leaf)

    def overridden(self, source: str, fields: dict[str, Any]) -> None:
        self._boot.override(source, fields)

    def launch_server(self, original: Original, *args: Any, **kwargs: Any) -> Any:
        """An HTTP server is ready when it has answered its warm-up request."""
        call = inspect.signature(original).bind(*args, **kwargs)
        callback = call.arguments.get("launch_callback")

        def warmed_up() -> None:
            self._ready()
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
                if self._phase.live
                else "this ServerArgs was resolved earlier, so no declaration can reach it. Build "
                "a new one, and call sglang.srt.plugins.load_plugins() before you resolve it"
            )
        with self.guard():
            result = original(engine, server_args, *args, **kwargs)
        # Several tokenizer workers warm up in processes of their own.
        if not self._warms_up or get_context().config_leaf("tokenizer_worker_num") > 1:
            self._ready()
        return result

    def launch_schedulers(self, original: Original, *args: Any, **kwargs: Any) -> Any:
        launched = original(*args, **kwargs)
        wait = launched[0].wait_for_ready

        def wait_and_settle() -> None:
            wait()
            self._boot.settle()
            if get_context().config_leaf("node_rank") > 0:  # A follower may never return.
                self._ready()

        launched[0].wait_for_ready = wait_and_settle
        return launched

    def kill_process_tree(self, original: Original, *args: Any, **kwargs: Any) -> Any:
        """Every way out of SGLang passes here, and some end in SIGKILL."""
        call = inspect.signature(original).bind(*args, **kwargs)
        call.apply_defaults()
        if self._phase.live and call.arguments["parent_pid"] in (None, os.getpid()):
            suicide = call.arguments["include_parent"] and call.arguments["parent_pid"]
            failure = failure_in(sys.exc_info()[1])
            self._boot.exit(failure or ("SGLang killed itself; see its log" if suicide else ""))
        return original(*args, **kwargs)

    def _ready(self) -> None:
        from sglang.srt.utils.network import get_local_ip_auto

        if self._phase is Phase.RESOLVED:
            self._boot.enter(Phase.READY, combine(self._boot.ranks, get_local_ip_auto))


class _Child:
    """A scheduler, or another process that was handed the resolved record."""

    def __init__(self) -> None:
        self.relay: Relay | None = None
        self._starting = False

    def published(self, record: Any, role: str) -> None:
        if not self.relay:
            self.relay = vars(record).get("_launchlink")
            self._starting = role == "scheduler"
        if role == "tokenizer" and not self.relay:
            raise BootStopped(
                "this ServerArgs was resolved before the plugin loaded, so no declaration reached "
                "it. Call sglang.srt.plugins.load_plugins() first"
            )

    def overridden(self, source: str, fields: dict[str, Any]) -> None:
        if self.relay:  # What a scheduler decides while it starts is still the engine's own rule.
            self.relay.override(source, fields, Origin.ENGINE if self._starting else Origin.RUNTIME)

    def get_init_info(self, original: Original, scheduler: Any) -> Any:
        from launchlink.adapters.sglang.scheduler import describe

        if self.relay and self._starting:
            self.relay.describe(
                self.watch_for_crash(describe, scheduler, get_context().config_leaf)
            )
        self._starting = False
        return original(scheduler)

    def watch_for_crash(self, original: Original, *args: Any, **kwargs: Any) -> Any:
        """The main process only learns that a child failed. This tells it why."""
        try:
            return original(*args, **kwargs)
        except Exception as error:
            if self.relay:
                self.relay.crashed(error)
            raise


@contextlib.contextmanager
def _in_one_line() -> Iterator[None]:
    try:
        yield
    except BootStopped:
        raise
    except LaunchlinkError as error:
        raise BootStopped(error) from error
