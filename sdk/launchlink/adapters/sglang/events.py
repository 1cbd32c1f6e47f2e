"""Where SGLang's ranks publish their KV events, from the published configuration."""

from __future__ import annotations

from typing import Any

from sglang.srt.disaggregation import kv_events
from sglang.srt.runtime_context import get_context

from launchlink.adapters.sglang import versions
from launchlink.runtime.workers.ranks import Publisher


def publisher_at(place: Any) -> Publisher | None:
    """That of the scheduler with these ranks, if a subscriber can dial it."""
    option = get_context().config_leaf("kv_events_config")
    if not versions.publishes_events(option, place) or notices():
        return None
    rank = kv_events.select_kv_publisher_dp_rank(
        place.attn_dp_size, place.attn_dp_rank, place.dp_rank
    )
    return _publisher(_config(), rank)


def notices() -> tuple[str, ...]:
    """Why there is no source, although the operator configured events."""
    if not (config := _config()):
        return ()
    if config.publisher != "zmq":
        why = f'the publisher in kv_events_config is "{config.publisher}", not "zmq"'
    elif config.endpoint.startswith("inproc://"):
        why = f"{config.endpoint} exists only inside the scheduler"
    elif not versions.binds(config):
        why = f"SGLang connects to {config.endpoint} instead of binding; use tcp://*:PORT or ipc://"
    else:
        return ()
    return (f"no KV event source: {why}",)


def _config() -> Any:
    option = get_context().config_leaf("kv_events_config")
    return option and kv_events.KVEventsConfig.from_cli(option)


def _publisher(config: Any, rank: int) -> Publisher:
    endpoint, replay = (
        kv_events.ZmqEventPublisher.offset_endpoint_port(base, rank)
        for base in (config.endpoint, config.replay_endpoint)
    )
    dialable = replay and not replay.startswith("inproc://")
    return Publisher(rank, endpoint, config.topic, replay if dialable else None)
