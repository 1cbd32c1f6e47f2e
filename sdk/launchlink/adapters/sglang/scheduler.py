"""What a scheduler really runs with, read off the scheduler itself."""

from __future__ import annotations

from typing import Any

from sglang.srt.disaggregation.kv_events import KVEventsConfig, ZmqEventPublisher

from launchlink.adapters.sglang import versions
from launchlink.engine.ranks import Publisher, Rank
from launchlink.model.errors import InvalidInput
from launchlink.model.kv import Capacity, KvDescription, split_tcp


def describe(scheduler: Any, leaf: Any) -> Rank:
    """`leaf` reads one published field."""
    # Under decode context parallelism the cache's pages are wider than the physical ones, and
    # the scheduler's count of tokens is widened already.
    block = scheduler.tree_cache.page_size
    kv = KvDescription(
        page_size=scheduler.page_size,
        event_block_size=block,
        total_blocks=scheduler.max_total_num_tokens // block,
        dtype=str(scheduler.tp_worker.model_runner.kv_cache_dtype).removeprefix("torch."),
        bigram=scheduler.spec_algorithm.is_eagle(),
    )
    mode = leaf("disaggregation_mode")
    capacity = Capacity(
        context_length=scheduler.model_config.context_len,
        max_sequences=scheduler.max_running_requests,
        max_batched_tokens=scheduler.max_prefill_tokens,
        dp_size=versions.dp_ranks(leaf),
        role="aggregated" if mode == "null" else mode,
    )
    metrics = None
    if scheduler.enable_fpm:
        rank = scheduler._fpm_dp_rank
        metrics = Publisher(rank, f"{leaf('forward_pass_metrics_ipc_name')}.{rank}")
    events, notices = None, []
    if scheduler.kv_events_publisher.enable_kv_cache_events:
        publisher = scheduler.kv_events_publisher.kv_event_publisher
        config = KVEventsConfig.from_cli(leaf("kv_events_config"))
        if why := _why_no_source(config):
            notices.append(f"no KV event source: {why}")
        else:
            topic = publisher._topic_bytes.decode()
            replay = publisher._replay_endpoint
            replay = None if replay and replay.startswith("inproc://") else replay
            events = Publisher(publisher._dp_rank, publisher._endpoint, topic, replay)
    return Rank(kv, capacity, events, metrics, tuple(notices))


def check_event_ports(leaf: Any) -> None:
    """Refuses, before weights load, a port that some rank could not be dialled at."""
    if not leaf("kv_events_config"):
        return
    config = KVEventsConfig.from_cli(leaf("kv_events_config"))
    if _why_no_source(config):
        return
    for base in (config.endpoint, config.replay_endpoint):
        if base and base.startswith("tcp://"):
            for rank in (0, versions.dp_ranks(leaf) - 1):
                try:
                    split_tcp(ZmqEventPublisher.offset_endpoint_port(base, rank))
                except InvalidInput as error:
                    raise InvalidInput(f"kv_events_config, rank {rank}: {error}") from None


def _why_no_source(config: Any) -> str:
    if config.publisher != "zmq":
        return f'the publisher in kv_events_config is "{config.publisher}", not "zmq"'
    if config.endpoint.startswith("inproc://"):
        return f"{config.endpoint} exists only inside the scheduler"
    if not versions.binds(config):
        return (
            f"SGLang connects to {config.endpoint} instead of binding; use tcp://*:PORT or ipc://"
        )
    return ""
