"""Hooks for the process that first builds vLLM's configuration."""

from __future__ import annotations

import contextlib
import functools
import os
import time
from collections.abc import Iterator, Mapping
from typing import Any
from unittest import mock

import vllm
from vllm.utils import network_utils

from launchlink.adapters.vllm import features, fields
from launchlink.adapters.vllm.handover import Handover
from launchlink.model.phases import Phase
from launchlink.runtime.boot import Boot
from launchlink.runtime.hooks import Original
from launchlink.runtime.plugin import Plugged
from launchlink.runtime.settings import Settings
from launchlink.runtime.stop import BootStopped, in_one_line

_LAST_WORD = 5.0


class MainProcess(Plugged):
    """Only this process talks to the service."""

    def __init__(self) -> None:
        super().__init__(network_utils.get_ip, _detect_host)
        self._serves_http = False

    def create_engine_config(self, original: Original, args: Any, *rest: Any, **more: Any) -> Any:
        if self.phase.live:
            self.boot.collect()  # The last engine's cores may just have said that they are gone.
        if self.phase.live:
            if self.boot.workers.ranks:
                raise BootStopped("another engine runs in this process")
            self.boot.end()  # A config that was built to look at it, and never launched.
        with in_one_line():
            if not (settings := Settings.read(os.environ)):
                return original(args, *rest, **more)
            schema, explicit = fields.schema_of(args), fields.explicit_fields(args)
            self._boot = boot = Boot(
                settings, "vllm", vllm.__version__, schema, fields.raw_of(args), explicit
            )
        with self.guard():
            for_server = functools.partial(features.expand_for_server, settings)
            declared = boot.admit(schema, [], for_server if self._serves_http else features.expand)
            written = [item for _, decided in declared for item in decided.items()]
            arguments = fields.as_arguments(args, written)
            with laid_over(args, arguments):
                config = original(args, *rest, **more)
            mirrored, held = fields.second_names(declared), fields.built(config, schema)
            boot.resolved([*mirrored, boot.beyond(mirrored, "create_engine_config", held)])
            parallel = config.parallel_config
            Handover(
                boot.mail_folder,
                arguments,
                boot.resolution,
                parallel.data_parallel_size,
                boot.secrecy,
            ).leave(boot)
        # A follower node has workers and no core, and never hears when the leader's is up.
        # Nor is anybody told when an engine that starts out checkpointed is restored (0.36).
        checkpointed = boot.resolution.fields.get("checkpoint_prepare_on_startup")
        if not (parallel.node_rank_within_dp or checkpointed):
            self.expect(parallel.data_parallel_size_local, self._serves_http)
        return config

    def setup_server(self, original: Original, *args: Any, **kwargs: Any) -> Any:
        self._serves_http = not vllm.envs.VLLM_USE_RUST_FRONTEND  # That one loads no plugin.
        return original(*args, **kwargs)

    def connect(self, original: Original, client: Any, *args: Any, **kwargs: Any) -> None:
        """A client's constructor, which returns after the handshake with each core."""
        ours = self.phase is Phase.RESOLVED
        with self.guard() if ours else contextlib.nullcontext():
            try:
                original(client, *args, **kwargs)
            except Exception:
                if ours:  # vLLM only says that a core failed. If it lost a requirement, say that.
                    self.boot.settle()
                raise
        # Each core has its last word a moment later. A program may be over by then.
        deadline = time.monotonic() + _LAST_WORD
        while ours and self.awaits_ranks and time.monotonic() < deadline:
            time.sleep(0.01)
            self.boot.collect()

    def shutdown(self, original: Original, client: Any, *args: Any, **kwargs: Any) -> Any:
        if self.phase.live:
            self.boot.exit(
                "an engine core died; see vLLM's log" if client.resources.engine_dead else ""
            )
        return original(client, *args, **kwargs)


@contextlib.contextmanager
def laid_over(args: Any, arguments: Mapping[str, Any]) -> Iterator[None]:
    """Only while the config is built, so that the operator's object stays the operator's."""
    before = {key: getattr(args, key) for key in arguments}
    vars(args).update(arguments)
    try:
        yield
    finally:
        vars(args).update(before)


def _detect_host() -> str:
    with mock.patch.dict(os.environ, VLLM_HOST_IP=""):
        return str(network_utils.get_ip())


main = MainProcess()
