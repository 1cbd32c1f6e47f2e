"""The KV description as far as the published configuration tells it, with no scheduler."""

from __future__ import annotations

import itertools
from typing import Any

from sglang.srt import runtime_context
from sglang.srt.arg_groups.model_override_base import model_config_of, resolving_view
from sglang.srt.arg_groups.overrides import kv_event_block_size_of
from sglang.srt.speculative.spec_info import SpeculativeAlgorithm

from launchlink.adapters.sglang import events, versions
from launchlink.model.kv import CacheGroup, KvDescription
from launchlink.runtime.workers.ranks import Rank


def ranks(record: Any) -> list[Rank]:
    """Takes the place of each scheduler of this node in turn, and asks what it would be asked."""
    resolved, parallel = resolving_view(record), runtime_context.get_parallel()
    # SGLang's function misses that a sliding-window cache is never widened.
    windowed = resolved.dcp_size > 1 and model_config_of(record).is_hybrid_swa
    eagle = SpeculativeAlgorithm.from_string(resolved.speculative_algorithm).is_eagle()
    block = resolved.page_size if windowed else kv_event_block_size_of(resolved)
    caches = not resolved.disable_radix_cache
    kv = KvDescription(
        page_size=resolved.page_size,
        event_block_size=block,
        total_blocks=None,
        dtype=None,
        bigram=eagle and not _has_mamba_states(record),
        hashing=versions.hashing(block, events.is_dynamo_format()) if caches else None,
        groups=(CacheGroup(0, "full", block),),
    )
    if not resolved.kv_events_config:
        return [Rank(0, kv, None)]
    stages, shards = versions.local_ranks()
    replicas = range(versions.dp_ranks() if parallel.attn_dp_size == 1 else 1)
    found: list[Rank] = []
    for replica, stage, shard in itertools.product(replicas, stages, shards):
        publisher = events.publisher_at(versions.planned_place(record, replica, stage, shard))
        found.append(Rank(len(found), kv, None, publisher, notices=events.notices(caches)))
    return found


def _has_mamba_states(record: Any) -> bool:
    from sglang.srt.mem_cache.kv_cache_builder import uses_ssm_state  # It takes seconds.

    return bool(uses_ssm_state(model_config_of(record)))
