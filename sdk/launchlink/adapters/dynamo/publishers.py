"""Dynamo's KV event publishers and registration values, from any engine's view."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncGenerator
from dataclasses import replace
from typing import Any

from dynamo.llm import KvEventPublisher, ModelRuntimeConfig, ModelType, WorkerType

from launchlink.client import AsyncClient
from launchlink.model.errors import InvalidInput
from launchlink.model.kv import KvDescription
from launchlink.model.names import check_name
from launchlink.model.view import View

_WORKER_TYPES = {"aggregated": "Aggregated", "prefill": "Prefill", "decode": "Decode"}
_NEEDS = {"prefill": WorkerType.Decode, "decode": WorkerType.Prefill}


def kv_event_publishers(view: View, endpoint: Any, **options: Any) -> list[KvEventPublisher]:
    """A publisher for each event socket, which passes on new events. `follow` also catches up.

    `options`, such as `worker_id`, go to each KvEventPublisher.
    """
    kv = _kv(view)
    return [
        KvEventPublisher(
            endpoint,
            kv_block_size=kv.event_block_size,
            dp_rank=source.dp_rank,
            zmq_endpoint=source.endpoint,
            zmq_topic=source.topic,
            **{"enable_local_indexer": True, **options},
        )
        for source in kv.sources
    ]


def registration(view: View) -> dict[str, Any]:
    """The keyword arguments of `register_model` that depend on the engine."""
    kv, capacity = _kv(view), view.capacity
    if not capacity:
        raise InvalidInput(f"{view.name} reports no capacity to register")
    if view.is_follower:
        raise InvalidInput(f"{view.name} is a follower, and takes no request: register its leader")
    ranks = capacity.dp_ranks or range(capacity.dp_size)
    config = ModelRuntimeConfig()
    config.total_kv_blocks = kv.total_blocks
    config.enable_eagle = kv.bigram
    config.context_length = capacity.context_length
    config.max_num_seqs = capacity.max_sequences
    config.max_num_batched_tokens = capacity.max_batched_tokens
    config.data_parallel_start_rank = ranks[0]
    config.data_parallel_size = len(ranks)
    config.kv_event_publishing_enabled = bool(kv.sources)
    config.enable_local_indexer = True  # A router that starts late asks the publishers for this.
    if view.server and view.server.bootstrap:
        host, _, port = view.server.bootstrap.rpartition(":")  # Dynamo wants IPv6 in brackets.
        config.set_disaggregated_endpoint(host, int(port))
    return {
        "kv_cache_block_size": kv.event_block_size,
        "runtime_config": config,
        "worker_type": getattr(WorkerType, _WORKER_TYPES[capacity.role]),
        "needs": [[_NEEDS[capacity.role]]] if capacity.role in _NEEDS else [],
    }


def model_type(view: View, serves: ModelType) -> ModelType:
    """The `model_type` for `register_model`. A prefill serves no API, whatever its decodes do."""
    return ModelType.Prefill if view.capacity and view.capacity.role == "prefill" else serves


async def follow(
    client: AsyncClient, name: str, endpoint: Any, **options: Any
) -> AsyncGenerator[View, None]:
    """Keeps publishers running for the engine of this name, for as long as it is iterated.

    They get what the engine can replay, and then each event once. It yields a view with `kv` when
    it has built them, and one without when it has shut them down: the engine has ended, or is about
    to be yielded again as a new incarnation.
    """
    from launchlink.adapters.dynamo.relay import relaying  # It needs the extra `events`.

    current: View | None = None
    async with (
        contextlib.AsyncExitStack() as publishers,
        contextlib.aclosing(client.watch(check_name(name))) as views,
    ):
        async for view in views:
            if view.name != name or (current and _offer(view) == _offer(current)):
                continue
            if current:
                await publishers.aclose()
                yield replace(current, kv=None) if view.kv else view
            current = view if view.kv else None
            if current:
                relayed = await publishers.enter_async_context(relaying(view))
                for publisher in kv_event_publishers(relayed, endpoint, **options):
                    publishers.callback(publisher.shutdown)
                yield view


def _offer(view: View) -> object:
    """What is published and registered. A LoRA or a weight update changes none of it."""
    kv = view.kv and replace(view.kv, hashing=None)
    return view.incarnation, kv, view.capacity, view.server and view.server.bootstrap


def _kv(view: View) -> KvDescription:
    if not view.kv:
        raise InvalidInput(f"{view.name} is {view.phase}, and has no KV description")
    return view.kv
