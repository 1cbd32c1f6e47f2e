"""What an engine core really runs with, once its workers have settled their numbers."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol

from launchlink.adapters.dynamo.switches import METRICS_PORT
from launchlink.adapters.vllm import effects, fields, workers
from launchlink.model.kv import CacheGroup, Capacity, Hashing, KvDescription
from launchlink.model.places import Transfer
from launchlink.model.values import Value, same
from launchlink.runtime.workers.ranks import Change, Publisher, Rank
from launchlink.runtime.workers.reading import UNCONFIRMED, Reading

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


def describe(core: Core, handover: Handover, answers: Answers | None) -> Rank:
    reading, before = Reading(), handover.resolution
    kv = reading.fact("kv", partial(_kv, core, answers)) if answers else None
    kv_failed = bool(reading.notices) or not answers
    if kv:
        kv = replace(kv, hashing=reading.fact("hashing", partial(_hashing, core)))
    if not (kv or kv_failed):
        reading.notices.append("no kv: its cache has no one block size that a router could hash by")
    place = handover.place
    capacity = reading.fact("capacity", partial(_capacity, core, place)) if place else None
    events = reading.fact("KV event socket", partial(_events, core, reading.notices))
    metrics = reading.fact("metrics", partial(_metrics, core))
    terms = reading.fact("transfer terms", partial(_transfer, core, answers))
    changes = _changes(core, answers, before.fields, reading) if before.complete else {}
    if before.complete and (kv or kv_failed):
        # With hybrid groups, block_size is only the least of their pages.
        changes["page_size"] = Change(HANDSHAKE, kv.page_size if kv else UNCONFIRMED)
    notices = tuple(reading.notices)
    return Rank(os.getpid(), kv, capacity, events, metrics, notices, changes, transfer=terms)


def _changes(
    core: Core, answers: Answers | None, before: Mapping[str, Value], reading: Reading
) -> dict[str, Change]:
    """Where the core and a worker have both changed a field, the core did so later."""
    config = reading.fact("config", lambda: core.vllm_config)
    held = fields.built(config, workers.paths(before), reading if config else Reading())
    held[fields.WEIGHT_VERSION] = reading.field("weight_version", lambda: core.get_weight_version())
    unknown = dict.fromkeys(before.keys() & workers.LATE, UNCONFIRMED)
    theirs = workers.changed(answers, before) if answers else unknown
    ours = {key: value for key, value in held.items() if not same(value, before[key])}
    changes = {key: Change(WORKER, value) for key, value in theirs.items()}
    changes |= {key: Change(HANDSHAKE, value) for key, value in ours.items()}
    for source, shadowed in effects.shadowed(held):
        changes |= dict.fromkeys(shadowed, Change(source, None))
    return changes


def _capacity(core: Core, place: Place) -> Capacity:
    config = core.vllm_config
    return Capacity(
        context_length=config.model_config.max_model_len,
        max_sequences=core.scheduler.max_num_active_reqs,
        max_batched_tokens=config.scheduler_config.max_num_batched_tokens,
        dp_size=place.dp_size,
        role=place.role or _role(config.kv_transfer_config),
        dp_ranks=place.dp_ranks,
    )


def _role(transfer: Any) -> str:
    """From 0.36, a MultiConnector's role is that of the connectors in it."""
    if not transfer or transfer.is_kv_producer == transfer.is_kv_consumer:
        return "aggregated"
    return "prefill" if transfer.is_kv_producer else "decode"


def _transfer(core: Core, answers: Answers | None) -> Transfer | None:
    if not core.vllm_config.kv_transfer_config:
        return None
    from launchlink.adapters.vllm.transfer import transfer_of

    return transfer_of(core.vllm_config, answers[0].get(workers.BACKEND) if answers else None)


def _events(core: Core, notices: list[str]) -> Publisher | None:
    config = core.vllm_config
    if not config.kv_events_config:
        return None
    from vllm.distributed.kv_events import ZmqEventPublisher

    if not config.kv_events_config.enable_kv_cache_events:
        notices.append("no KV event socket: kv_events_config lacks enable_kv_cache_events")
        return None
    if not config.cache_config.enable_prefix_caching:
        notices.append("prefix caching is off, so no block will be announced")
    if not (bound := core.scheduler.get_kv_event_publisher_config()):
        notices.append('no KV event socket: the publisher in kv_events_config is not "zmq"')
        return None
    if bound.endpoint.startswith("inproc://"):
        notices.append(f"no KV event socket: {bound.endpoint} exists only inside the engine core")
        return None
    replay = bound.replay_endpoint
    return Publisher(
        config.parallel_config.data_parallel_index,
        bound.endpoint,
        bound.topic,
        replay if replay and not replay.startswith("inproc://") else None,
        "vllm",
        bound.buffer_steps,
        outbound=not ZmqEventPublisher._is_bind_endpoint(config.kv_events_config.endpoint),
    )


def _metrics(core: Core) -> Publisher | None:
    if not any(kind.__module__.startswith("dynamo.") for kind in type(core.scheduler).__mro__):
        return None
    from dynamo.vllm.instrumented_scheduler import DEFAULT_FPM_PORT

    rank = core.scheduler._fpm_dp_rank
    return Publisher(rank, f"tcp://*:{int(os.environ.get(METRICS_PORT, DEFAULT_FPM_PORT)) + rank}")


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
