"""Where SGLang's ranks publish their KV events, from the published configuration."""

from __future__ import annotations

from typing import Any

from sglang.srt.disaggregation import kv_events
from sglang.srt.runtime_context import get_context

from launchlink.adapters.sglang import versions
from launchlink.runtime.workers.ranks import Publisher


def publisher_at(place: Any) -> Publisher | None:
    """The event socket of the scheduler with these ranks, if its events leave its process."""
    option = get_context().config_leaf("kv_events_config")
    if not versions.publishes_events(option, place) or _why_none(config := _config()):
        return None
    rank = kv_events.select_kv_publisher_dp_rank(
        place.attn_dp_size, place.attn_dp_rank, place.dp_rank
    )
    endpoint, replay = (
        kv_events.ZmqEventPublisher.offset_endpoint_port(base, rank)
        for base in (config.endpoint, config.replay_endpoint)
    )
    return Publisher(
        rank,
        endpoint,
        config.topic,
        replay if replay and not replay.startswith("inproc://") else None,
        "sglang-dynamo" if is_dynamo_format() else "sglang",
        config.buffer_steps,
        versions.replay_omits_topic(),
        outbound=not versions.binds(config),
    )


def is_dynamo_format() -> bool:
    return getattr(_config(), "format", None) == "dynamo"  # An option from 0.5.22.


def notices(caches_prefixes: bool) -> tuple[str, ...]:
    """Why no events will come, although the operator configured them."""
    if not (config := _config()):
        return ()
    if why := _why_none(config):
        return (f"no KV event socket: {why}",)
    return () if caches_prefixes else ("the radix cache is off, so no block will be announced",)


def _why_none(config: Any) -> str:
    if config.publisher != "zmq":
        return f'the publisher in kv_events_config is "{config.publisher}", not "zmq"'
    if config.endpoint.startswith("inproc://"):
        return f"{config.endpoint} exists only inside the scheduler"
    return ""


def _config() -> Any:
    option = get_context().config_leaf("kv_events_config")
    return option and kv_events.KVEventsConfig.from_cli(option)
