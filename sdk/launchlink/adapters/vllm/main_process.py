"""Hooks for the process that first builds vLLM's configuration."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import vllm

from launchlink.adapters.dynamo.plugin import DynamoPlugin
from launchlink.adapters.vllm import handover
from launchlink.model.phases import Phase
from launchlink.runtime.hooks import Original

if TYPE_CHECKING:
    from launchlink.runtime.workers.relay import Relay

SETUP_SERVER = "vllm.entrypoints.launchers.launcher:setup_server"
_LAST_WORD = 5.0


class MainProcess(DynamoPlugin):
    """Only this process talks to the service."""

    host_variable = "VLLM_HOST_IP"

    def __init__(self) -> None:
        super().__init__("vllm", vllm.__version__)
        self._serves_http = False
        self._shares_process = False  # With an engine that is not followed.
        self._client = 0  # The id of the followed one's.

    def own_host(self) -> str:
        from vllm.utils import network_utils

        return str(network_utils.get_ip())

    def detect_host(self) -> str:
        from unittest import mock

        with mock.patch.dict(os.environ, VLLM_HOST_IP=""):
            return self.own_host()

    def worker_relay(self) -> Relay | None:
        inherited = handover.inherited()
        return inherited.relay if inherited and inherited.process != os.getpid() else None

    def create_engine_config(self, original: Original, args: Any, *rest: Any, **more: Any) -> Any:
        from launchlink.adapters.vllm.adapter import VllmAdapter

        # Without that hook, nothing tells whether this is a server, so it is taken for one.
        serves_http = self._serves_http or SETUP_SERVER in self.missing
        self._shares_process = not self.begin(adapter := VllmAdapter(args, serves_http))
        if self._shares_process:
            handover.withhold()
            return original(args, *rest, **more)
        with self.guard(), laid_over(args, adapter.arguments):
            config = adapter.config = original(args, *rest, **more)
        self.resolved()
        reading = adapter.reading
        ranks = reading.fact("count of ranks", lambda: config.parallel_config.data_parallel_size)
        handover.leave(self.driver, adapter.arguments, ranks)
        reading.fact("phase ready", lambda: self._expect_cores(config, serves_http))
        for notice in reading.notices:
            self.trouble(notice)
        return config

    def setup_server(self, original: Original, *args: Any, **kwargs: Any) -> Any:
        self._serves_http = True  # Even if the next line fails.
        self._serves_http = not vllm.envs.VLLM_USE_RUST_FRONTEND  # That one loads no plugin.
        return original(*args, **kwargs)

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
                self.driver.settle()  # vLLM only says that a core failed. This may say why.
                raise
        # Each core reports once more a moment later. A program may be over by then.
        deadline = time.monotonic() + _LAST_WORD
        while self.awaits_ranks and time.monotonic() < deadline:
            time.sleep(0.01)
            self.driver.collect()

    def shutdown(self, original: Original, client: Any, *args: Any, **kwargs: Any) -> Any:
        if self.phase.live and (not self._shares_process or self._client == id(client)):
            died = client.resources.engine_dead
            self.driver.exit("an engine core died; see vLLM's log" if died else "")
        return original(client, *args, **kwargs)

    def _expect_cores(self, config: Any, serves_http: bool) -> None:
        # A follower node has workers and no core, and never hears when the leader's is up.
        # Nor is anybody told when an engine that starts out checkpointed is restored (0.36).
        parallel = config.parallel_config
        checkpointed = self.driver.boot.resolution.fields.get("checkpoint_prepare_on_startup")
        if not (parallel.node_rank_within_dp or checkpointed):
            self.expect(parallel.data_parallel_size_local, serves_http)


@contextlib.contextmanager
def laid_over(args: Any, arguments: Mapping[str, Any]) -> Iterator[None]:
    """Only while the config is built, so that the operator's object stays the operator's."""
    before = {key: getattr(args, key) for key in arguments}
    vars(args).update(arguments)
    try:
        yield
    finally:
        vars(args).update(before)


main = MainProcess()
