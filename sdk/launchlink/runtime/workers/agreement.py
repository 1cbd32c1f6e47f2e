"""What holds for a whole node, from what each of its workers says of itself."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar, cast

from launchlink.model.facts import NAMES, Facts, is_known
from launchlink.model.kv import EventSource, KvDescription, MetricsSource
from launchlink.model.notices import Notice, NoticeCode
from launchlink.model.values import Value, same
from launchlink.runtime.workers.messages import FieldChange
from launchlink.runtime.workers.reading import UNCONFIRMED

T = TypeVar("T")
Source = TypeVar("Source", EventSource, MetricsSource)


def combine(workers: Collection[Facts]) -> Facts:
    """A fact holds if all the workers that know it agree.

    Sockets add up. Where ranks differ in size the smallest counts, so that no rank is promised too
    much.
    """
    notices = {notice for worker in workers for notice in worker.notices}

    def disagree(lost: str, on: str) -> None:
        text = f"no {lost}: its ranks do not agree on {on}"
        notices.add(Notice(text, NoticeCode.FACT_MISSING))

    combined: dict[str, Any] = {
        "kv": _kv([worker.kv for worker in workers], disagree),
        "capacity": _least([worker.capacity for worker in workers], lambda c: c.max_sequences),
        "metrics": _by_rank(worker.metrics for worker in workers),
    }
    for name in set(NAMES) - {*combined, "notices"}:
        known = [fact for worker in workers if is_known(fact := getattr(worker, name))]
        if any(fact != known[0] for fact in known):
            disagree(name, "it")
        elif known:
            combined[name] = known[0]
    return Facts(**combined, notices=tuple(sorted(notices)))


def _kv(
    stated: Sequence[KvDescription | None], disagree: Callable[[str, str], None]
) -> KvDescription | None:
    if not (least := _least(stated, lambda kv: kv.total_blocks or 0)):
        return None
    ranks = [kv for kv in stated if kv]
    if len({(kv.event_block_size, kv.bigram) for kv in ranks}) > 1:
        disagree("kv", "how blocks are made")
        return None
    if any(kv.hashing != least.hashing for kv in ranks):
        disagree("hashing", "it")
        least = replace(least, hashing=None)
    return replace(
        least,
        sources=_by_rank(kv.sources for kv in ranks),
        outbound=_by_rank(kv.outbound for kv in ranks),
    )


def _least(facts: Sequence[T | None], size: Callable[[T], int]) -> T | None:
    """None if any rank's is unknown, since that one may be the least."""
    known = [fact for fact in facts if fact]
    return min(known, key=size, default=None) if len(known) == len(facts) else None


def _by_rank(stated: Iterable[Iterable[Source]]) -> tuple[Source, ...]:
    distinct = dict.fromkeys(source for sources in stated for source in sources)
    return tuple(sorted(distinct, key=lambda source: source.dp_rank))


def agreed(
    workers: Collection[Mapping[str, FieldChange]], declared: Mapping[str, Value]
) -> dict[str, FieldChange]:
    """The changes that every worker has made alike. Any other is one rank's, or still under way.

    A declared value is not in effect unless it is on every rank, so there one rank's is enough.
    """
    found = {}
    for key in sorted({key for changes in workers for key in changes}):
        made = [changes[key] for changes in workers if key in changes]
        if unknown := [change for change in made if change.value == UNCONFIRMED]:
            found[key] = unknown[0]
        elif all(change.cut for change in made):
            found[key] = min(made, key=lambda change: cast(int, change.value))
        elif len(made) == len(workers) and all(same(c.value, made[0].value) for c in made):
            found[key] = made[0]
        elif key in declared:
            for change in made:
                if not (change.at_run_time or same(change.value, declared[key])):
                    found[key] = change
    return found
