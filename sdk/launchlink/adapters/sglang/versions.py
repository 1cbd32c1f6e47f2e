"""Where the supported versions of SGLang differ. Their raw reads are in `raw_reads`."""

from __future__ import annotations

import inspect
from types import SimpleNamespace
from typing import Any

from sglang.srt import runtime_context

from launchlink.adapters import Hashing


def dp_ranks() -> int:
    parallel = runtime_context.get_parallel()
    # Before 0.5.22, dp_size counts attention-DP ranks too.
    counted_apart = hasattr(runtime_context, "num_dp_ranks_of")
    return int(parallel.num_dp_ranks if counted_apart else parallel.dp_size)


def binds(kv_events_config: Any) -> bool:
    """Whether the event socket listens. SGLang decides this inline, with no function to ask."""
    stated = vars(kv_events_config).get("bind")  # From 0.5.22.
    marks = ("*", "::", "0.0.0.0", "ipc://")
    return any(mark in kv_events_config.endpoint for mark in marks) if stated is None else stated


def replay_omits_topic() -> bool:
    """True before 0.5.22."""
    from sglang.srt.disaggregation.kv_events import ZmqEventPublisher

    return "_topic_bytes" not in ZmqEventPublisher._service_replay.__code__.co_names


def hashing(block_size: int, dynamo_format: bool) -> Hashing:
    from sglang.srt.mem_cache import events

    by_lora = ("lora",) if hasattr(events, "KvEventLoraNames") else ()  # From 0.5.23.
    namespaces = ("lora", "salt") if dynamo_format else by_lora
    return Hashing("sglang", "sha256", block_size, seed="", namespaces=namespaces)


def place_of(scheduler: Any) -> Any:
    """A scheduler's rank in each kind of parallelism."""
    return runtime_context.get_parallel() if _publishes_ranks() else scheduler.ps


def planned_place(record: Any, replica: int, stage: int, shard: int) -> Any:
    """What `place_of` would give for that scheduler. It holds until the next call."""
    if _publishes_ranks():
        world_rank = runtime_context.spawn_world_rank(record, tp_rank=shard, pp_rank=stage)
        ranks = runtime_context.SpawnRanks(world_rank=world_rank, dp_rank=replica)
        runtime_context.publish(record, role="scheduler", ranks=ranks)
        return runtime_context.get_parallel()
    # SGLang's own functions for this take seconds to import. Its ranks go by DP, then CP, then TP.
    sizes = runtime_context.get_parallel()
    group, attn_tp_rank = divmod(shard, sizes.attn_tp_size)
    attn_dp_rank, attn_cp_rank = divmod(group, sizes.attn_cp_size)
    return SimpleNamespace(
        dp_rank=replica,
        pp_rank=stage,
        attn_dp_size=sizes.attn_dp_size,
        attn_dp_rank=attn_dp_rank,
        attn_cp_rank=attn_cp_rank,
        attn_tp_rank=attn_tp_rank,
    )


def publishes_events(kv_events_option: str | None, place: Any) -> bool:
    from sglang.srt.disaggregation.kv_events import is_kv_publisher_rank

    told = {"ps": place} if "ps" in inspect.signature(is_kv_publisher_rank).parameters else {}
    return bool(is_kv_publisher_rank(kv_events_option, **told))


def local_ranks() -> tuple[range, range]:
    """The pipeline stages and the tensor shards that run on this node."""
    parallel = runtime_context.get_parallel()
    if parallel.nnodes == 1:  # This avoids an import that takes seconds.
        return range(parallel.pp_size), range(parallel.tp_size)
    from sglang.srt.entrypoints.engine import _calculate_rank_ranges

    # It takes the node's rank, and in 0.5.20 the sizes too.
    names = inspect.signature(_calculate_rank_ranges).parameters
    stages, shards, *_ = _calculate_rank_ranges(*(getattr(parallel, name) for name in names))
    return stages, shards


def _publishes_ranks() -> bool:
    """Whether a process's ranks are in its context. In 0.5.20 only its scheduler has them."""
    return hasattr(runtime_context, "SpawnRanks")
