"""One description of a node, from what each of its ranks says of itself."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import cast

from launchlink.model.kv import (
    Capacity,
    EventSource,
    KvDescription,
    MetricsSource,
    dialable,
    is_local_only,
)
from launchlink.model.resolution import Origin
from launchlink.model.values import Value, same


@dataclass(frozen=True)
class Publisher:
    """A socket as it was bound, wildcard and all."""

    dp_rank: int
    endpoint: str
    topic: str = ""
    replay_endpoint: str | None = None


@dataclass(frozen=True)
class Change:
    source: str
    value: Value
    origin: Origin
    cut: bool = False
    """A limit that this rank could not meet. Then the engine does not meet it either."""


@dataclass(frozen=True)
class Rank:
    """All that one worker process says of itself. A later one replaces it."""

    id: int
    kv: KvDescription | None
    """Without sources."""
    capacity: Capacity | None
    events: Publisher | None = None
    metrics: Publisher | None = None
    notices: tuple[str, ...] = ()
    changes: Mapping[str, Change] = field(default_factory=dict)
    """The fields that it changed after publish."""


@dataclass(frozen=True)
class Serving:
    """What a ready engine offers."""

    kv: KvDescription | None = None
    metrics: tuple[MetricsSource, ...] = ()
    capacity: Capacity | None = None
    notices: tuple[str, ...] = ()


def combine(ranks: Collection[Rank], own_host: Callable[[], str]) -> Serving:
    """Where ranks differ in size, the smallest speaks for all: no rank is promised too much."""
    if not ranks:
        return Serving(notices=("no kv: no rank of this engine runs where launchlink can ask it",))

    def by_rank(publishers: list[Publisher | None]) -> list[Publisher]:
        return sorted({p for p in publishers if p}, key=lambda publisher: publisher.dp_rank)

    sources = []
    for publisher in by_rank([rank.events for rank in ranks]):
        endpoint = dialable(publisher.endpoint, own_host)
        replay = publisher.replay_endpoint and dialable(publisher.replay_endpoint, own_host)
        sources.append(
            EventSource(
                publisher.dp_rank, endpoint, publisher.topic, replay, is_local_only(endpoint)
            )
        )
    metrics = []
    for publisher in by_rank([rank.metrics for rank in ranks]):
        endpoint = dialable(publisher.endpoint, own_host)
        metrics.append(MetricsSource(publisher.dp_rank, endpoint, is_local_only(endpoint)))
    smallest = min((r.kv for r in ranks if r.kv), key=lambda kv: kv.total_blocks or 0, default=None)
    return Serving(
        replace(smallest, sources=tuple(sources)) if smallest else None,
        tuple(metrics),
        min((r.capacity for r in ranks if r.capacity), key=lambda c: c.max_sequences, default=None),
        tuple(sorted({notice for rank in ranks for notice in rank.notices})),
    )


def agreed(ranks: Collection[Rank]) -> dict[str, Change]:
    """The changes that every rank has made alike. Any other is one rank's, or still under way."""
    found = {}
    for key in sorted({key for rank in ranks for key in rank.changes}):
        made = [rank.changes[key] for rank in ranks if key in rank.changes]
        if all(change.cut for change in made):
            found[key] = min(made, key=lambda change: cast(int, change.value))
        elif len(made) == len(ranks) and all(same(c.value, made[0].value) for c in made):
            found[key] = made[0]
    return found
