"""Compares the block size that live KV events carry with the one in the view."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
import zmq

from launchlink.compare.findings import Finding
from launchlink.compare.rules import rules_of
from launchlink.model.kv import EventSource
from launchlink.model.view import View

RULE = "events"


def check_events(views: Sequence[View], timeout: float) -> list[Finding]:
    """Listens until each source has stored a block. One that stays silent is a finding too."""
    findings = [
        Finding(RULE, f"{view.name} has no event source. {_why_none(view)}", (view.name,))
        for view in views
        if not (view.kv and view.kv.sources) and not _is_follower(view)
    ]
    poller, waiting = zmq.Poller(), {}
    with zmq.Context() as context, contextlib.ExitStack() as opened:
        for view in views:
            for source in view.kv.sources if view.kv else ():
                subscriber = opened.enter_context(context.socket(zmq.SUB))
                subscriber.linger = 0
                subscriber.setsockopt(zmq.IPV6, "[" in source.endpoint)
                subscriber.subscribe(source.topic)
                waiting[subscriber] = view, source
                poller.register(subscriber, zmq.POLLIN)
                with contextlib.suppress(zmq.ZMQError):  # It is then reported as silent.
                    subscriber.connect(source.endpoint)
        deadline = time.monotonic() + timeout
        while waiting and (left := deadline - time.monotonic()) > 0:
            for subscriber, _ in poller.poll(round(1000 * left) + 1):
                if sizes := stored_block_sizes(subscriber.recv_multipart()[-1]):
                    poller.unregister(subscriber)
                    findings += _compare(*waiting.pop(subscriber), sizes)
    for view, source in waiting.values():
        where = ", from the engine's own host" if source.local_only else ""
        message = (
            f"{_name(view, source)} stored no block in {timeout:g} s. "
            f"Send it a new prompt of a block or more while you check{where}"
        )
        findings.append(Finding(RULE, message, (view.name,)))
    return findings


def stored_block_sizes(payload: bytes) -> set[int]:
    """Of a batch, `[timestamp, events, ...]`. Whatever else arrives on the socket has none."""
    try:
        batch: Any = msgspec.msgpack.decode(payload)
    except msgspec.DecodeError:
        return set()
    sizes = set()
    match batch:
        case [_, [*events], *_]:
            for event in events:
                match event:
                    case {"type": "BlockStored", "block_size": int(size)}:
                        sizes.add(size)
                    case ["BlockStored", _, _, _, int(size), *_]:  # Positional, in older engines.
                        sizes.add(size)
    return sizes


def _compare(view: View, source: EventSource, sizes: set[int]) -> Iterator[Finding]:
    assert view.kv
    if (size := max(sizes)) != view.kv.event_block_size:  # A last block may be a short one.
        message = (
            f"{_name(view, source)} carries blocks of {size}, "
            f"but the view says {view.kv.event_block_size}"
        )
        yield Finding(RULE, message, (view.name,), "event_block_size", {view.name: size})


def _is_follower(view: View) -> bool:
    return bool(view.node.rank if view.node else view.fields.get(rules_of(view).node_rank_field))


def _why_none(view: View) -> str:
    if not view.kv:
        return f"It is {view.phase}"
    flag = rules_of(view).events_flag
    return "; ".join(view.notices) or "Start it with KV events on" + f" ({flag})" * bool(flag)


def _name(view: View, source: EventSource) -> str:
    return f"rank {source.dp_rank} of {view.name}, at {source.endpoint},"
