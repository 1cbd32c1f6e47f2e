"""One description of a node, from what each of its ranks says of itself."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeVar, cast

from launchlink.model.kv import (
    Capacity,
    EventSource,
    KvDescription,
    MetricsSource,
    dialable,
    is_local_only,
)
from launchlink.model.places import Server, Transfer
from launchlink.model.values import Value, same
from launchlink.runtime.workers.reading import UNCONFIRMED, Reading

T = TypeVar("T")


class Publisher(NamedTuple):
    """A socket as it was bound, wildcard and all."""

    dp_rank: int
    endpoint: str
    topic: str = ""
    replay_endpoint: str | None = None
    format: str = ""
    replay_batches: int = 0
    replay_omits_topic: bool = False
    outbound: bool = False
    """It connects to the endpoint, where a subscriber listens."""


class Change(NamedTuple):
    source: str
    value: Value
    at_run_time: bool = False
    """Else it was made while the worker started, and counts as one of the engine's rules."""
    cut: bool = False
    """A limit that this rank could not meet. Then the engine does not meet it either."""


class Rank(NamedTuple):
    """All that one worker process says of itself. A later one of the same id replaces it."""

    id: int
    kv: KvDescription | None
    """Without sources."""
    capacity: Capacity | None = None
    events: Publisher | None = None
    metrics: Publisher | None = None
    notices: tuple[str, ...] = ()
    changes: Mapping[str, Change] = {}
    """The fields that it changed after the engine had resolved."""
    bootstrap: str | None = None
    """A prefill's bootstrap address, as `tcp://HOST:PORT`."""
    transfer: Transfer | None = None


class Serving(NamedTuple):
    """What a ready engine offers."""

    kv: KvDescription | None = None
    metrics: tuple[MetricsSource, ...] = ()
    capacity: Capacity | None = None
    notices: tuple[str, ...] = ()
    server: Server | None = None
    transfer: Transfer | None = None


def combine(ranks: Collection[Rank], own_host: Callable[[], str]) -> Serving:
    """Where ranks differ in size it gives the smallest, so that no rank is promised too much."""
    if not ranks:
        return Serving(notices=("no kv: no rank with a KV cache has reported",))
    reading = Reading()

    def each(
        what: str, make: Callable[[Publisher], T], bound: Iterable[Publisher | None]
    ) -> tuple[T, ...]:
        publishers = sorted({p for p in bound if p}, key=lambda publisher: publisher.dp_rank)
        made = (reading.fact(f"{what} of rank {p.dp_rank}", partial(make, p)) for p in publishers)
        return tuple(source for source in made if source)

    def event_source(bound: Publisher) -> EventSource:
        endpoint = bound.endpoint if bound.outbound else dialable(bound.endpoint, own_host)
        replay = bound.replay_endpoint and dialable(bound.replay_endpoint, own_host)
        return EventSource(
            bound.dp_rank,
            endpoint,
            bound.topic,
            replay,
            is_local_only(endpoint),
            bound.format,
            bound.replay_batches if replay else 0,
            bound.replay_omits_topic,
        )

    def metrics_source(bound: Publisher) -> MetricsSource:
        endpoint = dialable(bound.endpoint, own_host)
        return MetricsSource(bound.dp_rank, endpoint, is_local_only(endpoint))

    events = [rank.events for rank in ranks if rank.events]
    sources = each("KV event socket", event_source, (e for e in events if not e.outbound))
    outbound = each("KV event socket", event_source, (e for e in events if e.outbound))
    metrics = each("metrics", metrics_source, (rank.metrics for rank in ranks))
    kv = _least([rank.kv for rank in ranks], lambda kv: kv.total_blocks or 0)
    if kv and len({(r.kv.event_block_size, r.kv.bigram) for r in ranks if r.kv}) > 1:
        kv = None
        reading.notices.append("no kv: its ranks do not agree on how blocks are made")
    if kv and len({rank.kv.hashing for rank in ranks if rank.kv}) > 1:
        kv = replace(kv, hashing=None)
        reading.notices.append("no hashing: its ranks do not agree on it")
    bound = next((rank.bootstrap for rank in ranks if rank.bootstrap), None)
    bootstrap = bound and reading.fact("bootstrap address", partial(dialable, bound, own_host))
    return Serving(
        kv and replace(kv, sources=sources, outbound=outbound),
        metrics,
        _least([rank.capacity for rank in ranks], lambda capacity: capacity.max_sequences),
        tuple(sorted({*reading.notices, *(n for rank in ranks for n in rank.notices)})),
        Server(bootstrap=bootstrap and bootstrap.removeprefix("tcp://")),
        next((rank.transfer for rank in ranks if rank.transfer), None),
    )


def _least(facts: list[T | None], size: Callable[[T], int]) -> T | None:
    """None if any rank's is unknown, since that one may be the least."""
    known = [fact for fact in facts if fact]
    return min(known, key=size) if len(known) == len(facts) else None


def agreed(ranks: Collection[Rank], declared: Mapping[str, Value]) -> dict[str, Change]:
    """The changes that every rank has made alike. Any other is one rank's, or still under way.

    A declared value is not in effect unless it is on every rank, so there one rank's is enough.
    """
    found = {}
    for key in sorted({key for rank in ranks for key in rank.changes}):
        made = [rank.changes[key] for rank in ranks if key in rank.changes]
        if unknown := [change for change in made if change.value == UNCONFIRMED]:
            found[key] = unknown[0]
        elif all(change.cut for change in made):
            found[key] = min(made, key=lambda change: cast(int, change.value))
        elif len(made) == len(ranks) and all(same(c.value, made[0].value) for c in made):
            found[key] = made[0]
        elif key in declared:
            for change in made:
                if not (change.at_run_time or same(change.value, declared[key])):
                    found[key] = change
    return found
