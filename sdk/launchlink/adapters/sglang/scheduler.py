"""What a scheduler really runs with, read off the scheduler itself."""

from __future__ import annotations

import os
from dataclasses import replace
from typing import Any

from sglang.srt.runtime_context import get_context, get_parallel

from launchlink.adapters.sglang import events, versions
from launchlink.model.kv import Capacity, KvDescription, role_named
from launchlink.runtime.workers.ranks import Publisher, Rank


def describe(scheduler: Any) -> Rank:
    # Under decode context parallelism the cache's pages are wider than the physical ones, except
    # with a sliding window. The scheduler's count of tokens is widened in just the same cases.
    block = scheduler.tree_cache.page_size
    kv = KvDescription(
        page_size=scheduler.page_size,
        event_block_size=block,
        total_blocks=scheduler.max_total_num_tokens // block,
        dtype=str(scheduler.tp_worker.model_runner.kv_cache_dtype).removeprefix("torch."),
        bigram=scheduler.spec_algorithm.is_eagle(),
    )
    capacity = Capacity(
        context_length=scheduler.model_config.context_len,
        max_sequences=scheduler.max_running_requests,
        max_batched_tokens=scheduler.max_prefill_tokens,
        dp_size=versions.dp_ranks(),
        role=role(),
    )
    metrics = None
    if scheduler.enable_fpm:
        rank, name = (
            scheduler._fpm_dp_rank,
            get_context().config_leaf("forward_pass_metrics_ipc_name"),
        )
        metrics = Publisher(rank, f"{name}.{rank}")
    if publisher := events.own_publisher():  # A storage backend can extend the topic.
        topic = scheduler.kv_events_publisher.kv_event_publisher._topic_bytes.decode()
        publisher = replace(publisher, topic=topic)
    return Rank(os.getpid(), kv, capacity, publisher, metrics, events.notices())


def cutbacks(scheduler: Any) -> dict[str, int | bool]:
    """Fields that a scheduler cuts back by itself, with no override to show for it."""
    asked, groups = get_context().config_leaf, get_parallel().attn_dp_size
    cut: dict[str, int | bool] = {}
    requests, tokens = asked("max_running_requests"), asked("max_total_tokens")
    if requests and scheduler.max_running_requests < requests // groups:
        cut["max_running_requests"] = scheduler.max_running_requests * groups
    held = scheduler.tp_worker.model_runner.max_total_num_tokens
    if tokens and held + scheduler.page_size <= tokens:  # Rounding to whole pages is no cut.
        cut["max_total_tokens"] = held
    if scheduler.chunked_prefill_size is None and (asked("chunked_prefill_size") or 0) > 0:
        cut["chunked_prefill_size"] = -1
    if scheduler.disable_radix_cache and not asked("disable_radix_cache"):
        cut["disable_radix_cache"] = True
    return cut


def role() -> str:
    return role_named(get_context().config_leaf("disaggregation_mode"))
