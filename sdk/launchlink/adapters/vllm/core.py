"""What an engine core really runs with, once its workers have settled their numbers."""

from __future__ import annotations

import os
from functools import partial
from typing import Any, Protocol

from launchlink.adapters.dynamo.switches import METRICS_PORT
from launchlink.model.errors import BootRefused
from launchlink.model.kv import Capacity, KvDescription
from launchlink.model.resolution import Entry, Resolution
from launchlink.model.values import Value, same
from launchlink.runtime.workers.ranks import Change, Publisher, Rank
from launchlink.runtime.workers.reading import UNCONFIRMED, Reading

# The groups that a core settles for the whole engine. Its parallel_config is its own.
_SETTLED = ("model_config.", "cache_config.", "scheduler_config.", "attention_config.")
_HANDSHAKE = "engine_core_handshake"
_ROLES = {"kv_producer": "prefill", "kv_consumer": "decode"}


class Core(Protocol):
    """All that is read of vLLM's EngineCore."""

    vllm_config: Any
    scheduler: Any

    def get_kv_cache_group_metadata(self) -> list[dict[str, Any]]: ...


def describe(core: Core, dp_size: int | None, before: Resolution) -> Rank:
    """`dp_size` is the engine's: the core of a dense model believes that it is alone."""
    reading = Reading()
    kv = reading.fact("kv", partial(_kv, core))
    kv_failed = bool(reading.notices)
    if not (kv or kv_failed):
        reading.notices.append("no kv: its cache has no one block size that a router could hash by")
    capacity = reading.fact("capacity", partial(_capacity, core, dp_size)) if dp_size else None
    events = reading.fact("KV event source", partial(_events, core, reading.notices))
    metrics = reading.fact("metrics", partial(_metrics, core))
    now = _settled_fields(core, before, reading) if before.complete else {}
    if now and (
        kv or kv_failed
    ):  # With hybrid groups, block_size is only the least of their pages.
        now["page_size"] = kv.page_size if kv else UNCONFIRMED
    changes = {k: Change(_HANDSHAKE, v) for k, v in now.items() if not same(v, before.fields[k])}
    return Rank(os.getpid(), kv, capacity, events, metrics, tuple(reading.notices), changes)


def lost_requirements(rank: Rank, before: Resolution) -> BootRefused | None:
    changed = Entry(_HANDSHAKE, {key: change.value for key, change in rank.changes.items()})
    blockers = before.extended([changed]).blockers()
    return BootRefused(blockers) if blockers else None


def _settled_fields(core: Core, before: Resolution, reading: Reading) -> dict[str, Value]:
    from launchlink.adapters.vllm import fields

    config = reading.fact("config", lambda: core.vllm_config)
    return fields.built(config, before.raw, reading if config else Reading(), _SETTLED)


def _capacity(core: Core, dp_size: int) -> Capacity:
    config = core.vllm_config
    transfer = config.kv_transfer_config
    return Capacity(
        context_length=config.model_config.max_model_len,
        max_sequences=core.scheduler.max_num_running_reqs,
        max_batched_tokens=config.scheduler_config.max_num_batched_tokens,
        dp_size=dp_size,
        role=_ROLES.get(transfer and transfer.kv_role, "aggregated"),
    )


def _events(core: Core, notices: list[str]) -> Publisher | None:
    config = core.vllm_config
    if not config.kv_events_config:
        return None
    from vllm.distributed.kv_events import ZmqEventPublisher

    if not config.cache_config.enable_prefix_caching:
        notices.append("prefix caching is off, so no block will be announced")
    if not (bound := core.scheduler.get_kv_event_publisher_config()):
        return None
    binds = ZmqEventPublisher._is_bind_endpoint(config.kv_events_config.endpoint)
    if bound.endpoint.startswith("inproc://") or not binds:
        notices.append(f"no KV event source: {bound.endpoint} cannot be dialled; use tcp://*:PORT")
        return None
    rank = config.parallel_config.data_parallel_index
    return Publisher(rank, bound.endpoint, bound.topic, bound.replay_endpoint)


def _metrics(core: Core) -> Publisher | None:
    if not any(kind.__module__.startswith("dynamo.") for kind in type(core.scheduler).__mro__):
        return None
    from dynamo.vllm.instrumented_scheduler import DEFAULT_FPM_PORT

    rank = core.scheduler._fpm_dp_rank
    return Publisher(rank, f"tcp://*:{int(os.environ.get(METRICS_PORT, DEFAULT_FPM_PORT)) + rank}")


def _kv(core: Core) -> KvDescription | None:
    """Routers follow the full-attention group. `block_size` is only the least of all groups'."""
    cache = core.vllm_config.cache_config
    groups = core.get_kv_cache_group_metadata()
    sizes = [group["block_size"] for group in groups]
    block = cache.effective_attention_block_size or (len(set(sizes)) == 1 and sizes[0])
    if not block:
        return None
    # Decode context parallelism widens the blocks that events carry, and not the pages.
    kinds = [group["kind"] for group in groups]
    alike = [index for index, size in enumerate(sizes) if size == block]
    index = min(alike, key=lambda index: "full" not in kinds[index] and "mla" not in kinds[index])
    group = core.scheduler.kv_cache_config.kv_cache_groups[index]
    page = getattr(group, "kv_cache_spec", group).block_size  # 0.36 has it on the group.
    dtype = (
        core.vllm_config.model_config.dtype if cache.cache_dtype == "auto" else cache.cache_dtype
    )
    return KvDescription(page, block, cache.num_gpu_blocks, str(dtype).removeprefix("torch."))
