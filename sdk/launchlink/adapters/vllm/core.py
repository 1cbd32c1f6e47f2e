"""What an engine core really runs with, once its workers have settled their numbers."""

from __future__ import annotations

import os
from typing import Any

from vllm.distributed.kv_events import ZmqEventPublisher

from launchlink.model.kv import Capacity, KvDescription, role_named
from launchlink.runtime.workers.ranks import Publisher, Rank

# The groups that a core settles for the whole engine. Its parallel_config is its own.
SETTLED = ("model_config.", "cache_config.", "scheduler_config.", "attention_config.")


def describe(core: Any, dp_size: int) -> Rank:
    """`dp_size` is the engine's: the core of a dense model believes that it is alone."""
    config, scheduler = core.vllm_config, core.scheduler
    rank = config.parallel_config.data_parallel_index
    transfer = config.kv_transfer_config
    capacity = Capacity(
        context_length=config.model_config.max_model_len,
        max_sequences=scheduler.max_num_running_reqs,
        max_batched_tokens=config.scheduler_config.max_num_batched_tokens,
        dp_size=dp_size,
        role=role_named(transfer and transfer.kv_role),
    )
    notices = []
    if not (kv := _kv(core)):
        notices.append("no kv: its cache has no one block size that a router could hash by")
    if config.kv_events_config and not config.cache_config.enable_prefix_caching:
        notices.append("prefix caching is off, so no block will be announced")
    events = metrics = None
    if bound := scheduler.get_kv_event_publisher_config():
        endpoint = bound.endpoint
        if endpoint.startswith("inproc://") or not _binds(config.kv_events_config.endpoint):
            notices.append(f"no KV event source: {endpoint} cannot be dialled; use tcp://*:PORT")
        else:
            events = Publisher(rank, endpoint, bound.topic, bound.replay_endpoint)
    if hasattr(scheduler, "_fpm_dp_rank"):  # Dynamo's scheduler.
        from dynamo.vllm.instrumented_scheduler import DEFAULT_FPM_PORT, ENV_FPM_PORT

        port = int(os.environ.get(ENV_FPM_PORT, DEFAULT_FPM_PORT)) + scheduler._fpm_dp_rank
        metrics = Publisher(scheduler._fpm_dp_rank, f"tcp://*:{port}")
    return Rank(os.getpid(), kv, capacity, events, metrics, tuple(notices))


def _binds(endpoint: str) -> bool:
    return bool(ZmqEventPublisher._is_bind_endpoint(endpoint))


def _kv(core: Any) -> KvDescription | None:
    """Routers follow the full-attention group. `block_size` is only the least of all groups'."""
    cache = core.vllm_config.cache_config
    sizes = [group["block_size"] for group in core.get_kv_cache_group_metadata()]
    block = cache.effective_attention_block_size or (len(set(sizes)) == 1 and sizes[0])
    if not block:
        return None
    # Decode context parallelism widens the blocks that events carry, and not the pages.
    kinds = [group["kind"] for group in core.get_kv_cache_group_metadata()]
    alike = [index for index, size in enumerate(sizes) if size == block]
    index = min(alike, key=lambda index: "full" not in kinds[index] and "mla" not in kinds[index])
    group = core.scheduler.kv_cache_config.kv_cache_groups[index]
    page = getattr(group, "kv_cache_spec", group).block_size  # 0.36 has it on the group.
    dtype = (
        core.vllm_config.model_config.dtype if cache.cache_dtype == "auto" else cache.cache_dtype
    )
    return KvDescription(page, block, cache.num_gpu_blocks, str(dtype).removeprefix("torch."))
