"""What an engine core really runs with, once its workers have settled their numbers."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol

from launchlink.adapters import (
    UNCONFIRMED,
    CacheGroup,
    Capacity,
    EventSource,
    Facts,
    FieldChange,
    Hashing,
    KvDescription,
    MetricsSource,
    Notice,
    NoticeCode,
    Reading,
    Transfer,
)
from launchlink.adapters.dynamo.switches import METRICS_PORT
from launchlink.adapters.vllm import effects, fields, workers
from launchlink.model.values import Value, same

if TYPE_CHECKING:
    from launchlink.adapters.vllm.handover import Handover
    from launchlink.adapters.vllm.placement import Place

HANDSHAKE = "engine_core_handshake"
WORKER = "worker"
Answers = Sequence[Mapping[str, Any]]


class Core(Protocol):
    """All that is read of vLLM's EngineCore."""

    vllm_config: Any
    scheduler: Any
    model_executor: Any

    def get_kv_cache_group_metadata(self) -> list[dict[str, Any]]: ...

    def get_weight_version(self) -> str: ...


def ask_workers(core: Core, handover: Handover) -> Answers:
    question = workers.question(workers.paths(handover.resolution.raw))
    answers: Answers = core.model_executor.collective_rpc(question)
    return answers


def describe(
    core: Core, handover: Handover, answers: Answers | None
) -> tuple[Facts, dict[str, FieldChange]]:
    """Its facts, and the fields that it or its workers have changed."""
    reading, before, place = Reading(), handover.resolution, handover.place
    kv = reading.fact("kv", partial(_kv, core, answers)) if answers else None
    kv_failed = bool(reading.notices) or not answers
    if kv:
        kv = replace(kv, hashing=reading.fact("hashing", partial(_hashing, core)))
        with_events = partial(_with_events, kv, core, reading.notices)
        kv = reading.fact("KV event socket", with_events, NoticeCode.NO_KV_EVENTS) or kv
    elif not kv_failed:
        text = "no kv: its cache has no one block size that a router could hash by"
        reading.notices.append(Notice(text, NoticeCode.FACT_MISSING))
    changes = _changes(core, answers, before.fields, reading) if before.complete else {}
    if before.complete and (kv or kv_failed):
        # With hybrid groups, block_size is only the least of their pages.
        changes["page_size"] = FieldChange(HANDSHAKE, kv.page_size if kv else UNCONFIRMED)
    facts = Facts(
        kv=kv,
        capacity=reading.fact("capacity", partial(_capacity, core, place)) if place else None,
        metrics=reading.fact("metrics", partial(_metrics, core)) or (),
        transfer=reading.fact("transfer terms", partial(_transfer, core, answers)),
        notices=tuple(reading.notices),
    )
    return facts, changes


def _changes(
    core: Core, answers: Answers | None, before: Mapping[str, Value], reading: Reading
) -> dict[str, FieldChange]:
    """Where the core and a worker have both changed a field, the core did so later."""
    config = reading.fact("config", lambda: core.vllm_config)
    held = fields.built(config, workers.paths(before), reading if config else Reading())
    held[fields.WEIGHT_VERSION] = reading.field("weight_version", lambda: core.get_weight_version())
    unknown = dict.fromkeys(before.keys() & workers.LATE, UNCONFIRMED)
    theirs = workers.changed(answers, before) if answers else unknown
    ours = {key: value for key, value in held.items() if not same(value, before[key])}
    changes = {key: FieldChange(WORKER, value) for key, value in theirs.items()}
    changes |= {key: FieldChange(HANDSHAKE, value) for key, value in ours.items()}
    for source, shadowed in effects.shadowed(held):
        changes |= dict.fromkeys(shadowed, FieldChange(source, None))
    return changes


def _capacity(core: Core, place: Place) -> Capacity:
    config = core.vllm_config
    return Capacity(
        context_length=config.model_config.max_model_len,
        max_sequences=core.scheduler.max_num_active_reqs,
        max_batched_tokens=config.scheduler_config.max_num_batched_tokens,
        dp_size=place.dp_size,
        role="",  # The main process knows it.
        dp_ranks=place.dp_ranks,
    )


def _transfer(core: Core, answers: Answers | None) -> Transfer | None:
    if not core.vllm_config.kv_transfer_config:
        return None
    from launchlink.adapters.vllm.transfer import transfer_of

    return transfer_of(core.vllm_config, answers[0].get(workers.BACKEND) if answers else None)


def _with_events(kv: KvDescription, core: Core, notices: list[Notice]) -> KvDescription:
    def none(why: str) -> KvDescription:
        notices.append(Notice(f"no KV event socket: {why}", NoticeCode.NO_KV_EVENTS))
        return kv

    config = core.vllm_config
    if not config.kv_events_config:
        return kv
    from vllm.distributed.kv_events import ZmqEventPublisher

    if not config.kv_events_config.enable_kv_cache_events:
        return none("kv_events_config lacks enable_kv_cache_events")
    if not config.cache_config.enable_prefix_caching:
        text = "prefix caching is off, so no block will be announced"
        notices.append(Notice(text, NoticeCode.NO_KV_EVENTS))
    if not (bound := core.scheduler.get_kv_event_publisher_config()):
        return none('the publisher in kv_events_config is not "zmq"')
    if bound.endpoint.startswith("inproc://"):
        return none(f"{bound.endpoint} exists only inside the engine core")
    source = EventSource.bound(
        config.parallel_config.data_parallel_index,
        bound.endpoint,
        bound.topic,
        bound.replay_endpoint,
        format="vllm",
        replay_batches=bound.buffer_steps,
    )
    if ZmqEventPublisher._is_bind_endpoint(config.kv_events_config.endpoint):
        return replace(kv, sources=(source,))
    return replace(kv, outbound=(source,))


def _metrics(core: Core) -> tuple[MetricsSource, ...]:
    if not any(kind.__module__.startswith("dynamo.") for kind in type(core.scheduler).__mro__):
        return ()
    from dynamo.vllm.instrumented_scheduler import DEFAULT_FPM_PORT

    rank = core.scheduler._fpm_dp_rank
    port = int(os.environ.get(METRICS_PORT, DEFAULT_FPM_PORT)) + rank
    return (MetricsSource.bound(rank, f"tcp://*:{port}"),)


def _kv(core: Core, answers: Answers) -> KvDescription | None:
    """Routers follow the full-attention group. `block_size` is only the least of all groups'."""
    cache = core.vllm_config.cache_config
    groups = tuple(
        CacheGroup(
            group["group_idx"], group["kind"].removesuffix("_attention"), group["block_size"]
        )
        for group in core.get_kv_cache_group_metadata()
    )
    sizes = {group.block_size for group in groups}
    if not (block := cache.effective_attention_block_size or (len(sizes) == 1 and sizes.pop())):
        return None
    dtypes = {a["dtype"] if a["kv_cache_dtype"] == "auto" else a["kv_cache_dtype"] for a in answers}
    kv = KvDescription(block, block, cache.num_gpu_blocks, "+".join(sorted(dtypes)), groups=groups)
    # Decode context parallelism widens the blocks that events carry, and not the pages.
    group = core.scheduler.kv_cache_config.kv_cache_groups[kv.main_group]
    return replace(kv, page_size=getattr(group, "kv_cache_spec", group).block_size)  # As in 0.36.


def _hashing(core: Core) -> Hashing:
    from vllm import envs
    from vllm.config import VllmConfig
    from vllm.utils.hashing import get_hash_fn_by_name
    from vllm.v1.core.kv_cache_utils import resolve_none_hash_seed

    algorithm = core.vllm_config.cache_config.prefix_caching_hash_algo
    pool = core.scheduler.kv_cache_manager.block_pool
    looks_ahead = "num_hash_lookahead_tokens" in dir(VllmConfig)  # From 0.33.
    # Two calls give different seeds only if the seed is random. vLLM keeps that one secret.
    seed, again = (resolve_none_hash_seed(get_hash_fn_by_name(algorithm)) for _ in range(2))
    return Hashing(
        "vllm",
        algorithm,
        pool.hash_block_size,
        seed if seed == again else None,
        pool.num_hash_lookahead_tokens if looks_ahead else 0,
        as_bytes=not envs.VLLM_KV_EVENTS_USE_INT_BLOCK_HASHES,
    )
