"""Hooks for the process that first builds vLLM's configuration."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Iterator, Mapping
from types import FunctionType, SimpleNamespace
from typing import TYPE_CHECKING, Any

import vllm

from launchlink.adapters import Channel, NoticeCode, Original, Phase
from launchlink.adapters.dynamo.plugin import DynamoPlugin
from launchlink.adapters.vllm import handover
from launchlink.adapters.vllm.placement import place_of

if TYPE_CHECKING:
    from launchlink.adapters.vllm.adapter import VllmAdapter

SETUP_SERVER = "vllm.entrypoints.launchers.launcher:setup_server"
_LAST_WORD = 5.0


class MainProcess(DynamoPlugin):
    """Only this process talks to the service."""

    host_variable = "VLLM_HOST_IP"

    def __init__(self) -> None:
        super().__init__("vllm", vllm.__version__)
        self._serves_http = False
        self._grpc: tuple[str | None, int] | None = None
        self._ports = 0  # How many servers vLLM's supervisor runs.
        # A boot that began before the config was built, and whether launchlink reports on it.
        self._begun: tuple[VllmAdapter, bool] | None = None
        # Set while building an engine that launchlink does not report on.
        self._shares_process = False
        self._client = 0  # The instance id of the engine that launchlink reports on.

    def engine_host(self) -> str:
        from vllm.utils import network_utils

        return str(network_utils.get_ip())

    def detect_host(self) -> str:
        """vLLM's own function, shown an empty variable. Other threads still see the real one."""
        from vllm.utils.network_utils import get_ip

        names = {**get_ip.__globals__, "envs": SimpleNamespace(VLLM_HOST_IP="")}
        return str(FunctionType(get_ip.__code__, names)())

    def parent(self) -> Channel | None:
        inherited = handover.inherited()
        return inherited.channel if inherited and inherited.process != os.getpid() else None

    def begin_under_dynamo(self, dynamo: Any, args: Any) -> None:
        from launchlink.adapters.vllm.under_dynamo import DynamoAdapter

        if dynamo.disaggregation_mode.value != "encode":  # That one may build no engine at all.
            adapter = DynamoAdapter(dynamo, args)
            self._begun = adapter, self.begin(adapter)

    def create_engine_config(self, original: Original, args: Any, *rest: Any, **more: Any) -> Any:
        from launchlink.adapters.vllm.adapter import VllmAdapter

        # Without that hook, nothing tells whether this is a server, so it is taken for one.
        serves_http = self._serves_http or SETUP_SERVER in self.missing
        adapter, followed = self._begun or (VllmAdapter(args, serves_http), None)
        self._begun = None
        self._shares_process = not (self.begin(adapter) if followed is None else followed)
        if self._shares_process:
            handover.withhold()
            return original(args, *rest, **more)
        adapter.headless = more.get("headless", False)
        laid = adapter.building(args)
        with self.guard(), laid_over(args, laid):
            config = adapter.config = original(args, *rest, **more)
        self.resolved()
        self._expect_ranks(adapter, serves_http)
        return config

    def serve(self, original: Original, args: Any, *rest: Any, **more: Any) -> Any:
        self._grpc = (args.host, args.port) if args.grpc else None
        return original(args, *rest, **more)

    def setup_server(self, original: Original, *args: Any, **kwargs: Any) -> Any:
        self._serves_http = True
        return original(*args, **kwargs)

    def supervise(self, original: Original, supervisor: Any, *args: Any, **kwargs: Any) -> Any:
        """vLLM's supervisor runs a server for each rank, and builds no config of its own."""
        from vllm.engine.arg_utils import AsyncEngineArgs
        from vllm.entrypoints.launchers.dp_supervisor import _build_vllm_dp_server_args
        from vllm.usage.usage_lib import UsageContext

        self._serves_http, self._ports = True, supervisor.args.data_parallel_size_local
        first = AsyncEngineArgs.from_cli_args(_build_vllm_dp_server_args(supervisor.args, 0))
        first.create_engine_config(UsageContext.OPENAI_API_SERVER)
        left = handover.inherited()
        with laid_over(supervisor.args, left.arguments if left else {}):
            return original(supervisor, *args, **kwargs)

    def connect(self, original: Original, client: Any, *args: Any, **kwargs: Any) -> None:
        """A client's constructor, which returns after the handshake with each core."""
        if self.phase is not Phase.RESOLVED:
            original(client, *args, **kwargs)
            return
        self._client = id(client)
        with self.guard():
            try:
                original(client, *args, **kwargs)
            except Exception:
                self.settle()  # vLLM only says that a core failed. This may say why.
                raise
        # Each core reports once more just after the handshake. A program may be over by then.
        if not self.await_workers(_LAST_WORD) and self.state.noticed(NoticeCode.PLUGIN_TROUBLE):
            self._unheard("its cores cannot report; see its notices")

    def shutdown(self, original: Original, client: Any, *args: Any, **kwargs: Any) -> Any:
        if self.phase.live and (not self._shares_process or self._client == id(client)):
            died = client.resources.engine_dead
            self.end("an engine core died; see vLLM's log" if died else "")
        return original(client, *args, **kwargs)

    def _expect_ranks(self, adapter: VllmAdapter, serves_http: bool) -> None:
        parallel = adapter.config.parallel_config
        place = adapter.reading.fact("count of ranks", lambda: place_of(parallel, self._ports))
        handover.leave(self, adapter.arguments, place)
        if not place:
            self.not_ready("launchlink cannot tell how many ranks it has")
        elif parallel.data_parallel_backend == "ray":
            self._unheard("its cores run under Ray, where launchlink cannot ask them")
        else:
            front_ends = self._ports or int(serves_http or bool(self._grpc))
            self.expect(place.cores + place.workers, 0 if adapter.headless else front_ends)
        if self._grpc:
            from launchlink.adapters.probes import announce_once, serves_grpc, url_of

            answers = functools.partial(serves_grpc, *self._grpc)
            announce_once(self, answers, url_of("grpc", self._grpc))

    def _unheard(self, why: str) -> None:
        from launchlink.adapters.vllm.workers import LATE

        self.unconfirmed(LATE)
        self.not_ready(why)


@contextlib.contextmanager
def laid_over(args: Any, arguments: Mapping[str, Any]) -> Iterator[None]:
    """Sets the declared values only inside the block, so the operator's object is unchanged."""
    before = {key: getattr(args, key, None) for key in arguments}
    vars(args).update(arguments)
    try:
        yield
    finally:
        vars(args).update(before)


main = MainProcess()
