"""Turns the engines' batches into typed events."""

from __future__ import annotations

import contextlib
import functools
import logging
from collections.abc import AsyncGenerator, AsyncIterable, Callable
from typing import Any

import msgspec
from msgspec.msgpack import Decoder

from launchlink.client import AsyncClient
from launchlink.model.view import View
from launchlink.streams import offers
from launchlink.streams.events import Cleared, ForwardPass, Gap, KvEvent, Removed, Stored
from launchlink.streams.fleet import follow
from launchlink.support.installed import supported

log = logging.getLogger("launchlink")

_METRICS_VERSION = 1
_KNOWN = {kind.__struct_config__.tag for kind in (Stored, Removed, Cleared)}


class _Batch(msgspec.Struct, array_like=True, gc=False):
    time: float
    events: list[Stored | Removed | Cleared]


_decode_batch = Decoder(_Batch).decode
_decode_pass = Decoder(ForwardPass).decode


def kv_events(client: AsyncClient, name: str = "") -> AsyncGenerator[KvEvent, None]:
    """The KV events of every rank of every engine at and below the name, as they come and go.

    Each rank's events come once and in order, from the start of its replay buffer. What cannot be
    had is yielded as a `Gap`. It ends when the client is closed, and raises what `watch` raises.
    """
    return events_of(client.watch(name, summary=True))


def forward_pass_metrics(
    client: AsyncClient, name: str = ""
) -> AsyncGenerator[ForwardPass | Cleared | Gap, None]:
    """As `kv_events`, for metrics. They have no replay, so they begin with the next pass."""
    return _decoded(client.watch(name, summary=True), offers.of_metrics, _metrics_in)


def events_of(views: AsyncIterable[View]) -> AsyncGenerator[KvEvent, None]:
    """As `kv_events`, for engines whose views come from anywhere."""
    return _decoded(views, offers.of_events, _events_in)


async def _decoded(
    views: AsyncIterable[View],
    offered: Callable[[View], offers.Offers],
    decode: Callable[[bytes, View], list[Any]],
) -> AsyncGenerator[Any, None]:
    async with contextlib.aclosing(follow(views, offered)) as turns:
        async for view, dp_rank, items in turns:
            name = view.name
            for item in items:
                if isinstance(item, tuple):
                    try:
                        events = decode(item[1], view)
                    except (msgspec.DecodeError, ValueError, TypeError, RecursionError) as error:
                        why = f"the batch is malformed: {error}"
                        events = [Gap(first=item[0], last=item[0], reason=why)]
                else:
                    events = [item]
                for event in events:
                    event.engine, event.dp_rank = name, dp_rank
                    yield event


def _events_in(payload: bytes, view: View) -> list[Any]:
    try:
        events = _decode_batch(payload).events
    except msgspec.ValidationError:
        events = msgspec.convert(_usual(msgspec.msgpack.decode(payload)), _Batch).events
    media = _media()
    for event in events:
        if not isinstance(event, Cleared):
            if event.group is None and view.kv and len(view.kv.groups) < 2:
                event.group = 0
            event.medium = media.get(event.medium, event.medium)
    return events


@functools.cache
def _media() -> dict[str | None, str]:
    """Those of every adapter, since one engine may use another's publisher."""
    return {its: ours for each in supported().values() for its, ours in each.event_media.items()}


def _usual(batch: Any) -> Any:
    """The batch with plain tokens in place of bigrams, and without events of unknown types."""
    time, events, *_ = batch
    usual = []
    for event in events:
        match event:
            case {"type": str(kind)} if kind not in _KNOWN:
                _warn_once(kind[:100])
                continue
            case {"token_ids": [[first, _], *_] as pairs}:
                event["token_ids"] = [first, *(second for _, second in pairs)]
        usual.append(event)
    return time, usual


@functools.lru_cache
def _warn_once(kind: str) -> None:
    log.warning("launchlink is too old to know KV events of the type %r, and skips them", kind)


def _metrics_in(payload: bytes, view: View) -> list[Any]:
    if (metrics := _decode_pass(payload)).version != _METRICS_VERSION:
        raise ValueError(f"this launchlink is too old to know version {metrics.version}")
    return [metrics]
