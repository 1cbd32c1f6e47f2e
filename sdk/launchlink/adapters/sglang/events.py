"""Where SGLang's ranks publish their KV events, from the published configuration."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from sglang.srt.disaggregation import kv_events
from sglang.srt.runtime_context import get_context

from launchlink.adapters import EventSource, KvDescription, Notice, NoticeCode
from launchlink.adapters.sglang import versions


def with_socket(
    kv: KvDescription, place: Any, topic: Callable[[], str] | None = None
) -> KvDescription:
    """With the event socket of the scheduler that has these ranks, if its events leave it."""
    option = get_context().config_leaf("kv_events_config")
    if not versions.publishes_events(option, place) or _why_none(config := _config()):
        return kv
    rank = kv_events.select_kv_publisher_dp_rank(
        place.attn_dp_size, place.attn_dp_rank, place.dp_rank
    )
    endpoint, replay = (
        kv_events.ZmqEventPublisher.offset_endpoint_port(base, rank)
        for base in (config.endpoint, config.replay_endpoint)
    )
    source = EventSource.bound(
        rank,
        endpoint,
        topic() if topic else config.topic,
        replay,
        format="sglang-dynamo" if is_dynamo_format() else "sglang",
        replay_batches=config.buffer_steps,
        replay_omits_topic=versions.replay_omits_topic(),
    )
    return (
        replace(kv, sources=(source,))
        if versions.binds(config)
        else replace(kv, outbound=(source,))
    )


def is_dynamo_format() -> bool:
    return getattr(_config(), "format", None) == "dynamo"  # An option from 0.5.22.


def notices(caches_prefixes: bool) -> tuple[Notice, ...]:
    """Why no events will come, although the operator configured them."""
    if not (config := _config()):
        return ()
    if why := _why_none(config):
        return (Notice(f"no KV event socket: {why}", NoticeCode.NO_KV_EVENTS),)
    if not caches_prefixes:
        text = "the radix cache is off, so no block will be announced"
        return (Notice(text, NoticeCode.NO_KV_EVENTS),)
    return ()


def _why_none(config: Any) -> str:
    if config.publisher != "zmq":
        return f'the publisher in kv_events_config is "{config.publisher}", not "zmq"'
    if config.endpoint.startswith("inproc://"):
        return f"{config.endpoint} exists only inside the scheduler"
    return ""


def _config() -> Any:
    option = get_context().config_leaf("kv_events_config")
    return option and kv_events.KVEventsConfig.from_cli(option)
