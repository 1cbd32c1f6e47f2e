"""Makes the addresses among an engine's facts ones that a reader can dial."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from typing import TypeVar

from launchlink.model.facts import Facts
from launchlink.model.kv import EventSource, MetricsSource, at_host, is_local_only
from launchlink.model.notices import Notice, NoticeCode
from launchlink.runtime.workers.reading import Reading

Source = TypeVar("Source", EventSource, MetricsSource)


def located(facts: Facts, own_host: Callable[[], str], removed: Collection[str]) -> Facts:
    """With this host's address for each wildcard, and without the sockets in `removed`."""
    reading = Reading()

    def locate(what: str, address: str | None, code: NoticeCode) -> str | None:
        if address in removed:
            reading.notices.append(Notice(f"no {what}: {address} was removed", code))
            return None
        return address and reading.fact(what, lambda: at_host(address, own_host), code)

    def each(what: str, sources: Iterable[Source], code: NoticeCode) -> tuple[Source, ...]:
        found = []
        for source in sources:
            if not (endpoint := locate(f"{what} of rank {source.dp_rank}", source.endpoint, code)):
                continue
            if endpoint != source.endpoint:
                source = replace(source, endpoint=endpoint, local_only=is_local_only(endpoint))
            if isinstance(source, EventSource):
                replay = locate(f"replay of rank {source.dp_rank}", source.replay_endpoint, missing)
                source = replace(source, replay_endpoint=replay)
            found.append(source)
        return tuple(found)

    kv, server = facts.kv, facts.server
    missing, no_events = NoticeCode.FACT_MISSING, NoticeCode.NO_KV_EVENTS
    if kv:
        kv = replace(
            kv,
            sources=each("KV events", kv.sources, no_events),
            outbound=each("KV events", kv.outbound, no_events),
        )
    if server:
        server = replace(
            server,
            url=locate("URL", server.url, missing),
            rank_urls=tuple(filter(None, (locate("URL", u, missing) for u in server.rank_urls))),
            bootstrap=locate("bootstrap address", server.bootstrap, missing),
        )
    metrics = each("metrics", facts.metrics, missing)
    notices = (*facts.notices, *reading.notices)
    return replace(facts, kv=kv, server=server, metrics=metrics, notices=notices)
