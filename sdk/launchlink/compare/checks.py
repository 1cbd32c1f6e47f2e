"""Faults that no engine can see by itself."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from launchlink.compare.older_views import upgraded
from launchlink.compare.rules import (
    ODD_FIELDS,
    among,
    is_per_process,
    rules_of,
    shared_part,
    unreadable,
)
from launchlink.compare.transfers import check_transfers, role_of
from launchlink.model.errors import InvalidInput
from launchlink.model.findings import Finding, disagreement, grouped
from launchlink.model.notices import NoticeCode
from launchlink.model.phases import Phase
from launchlink.model.resolution import Origin, Outcome, Receipt
from launchlink.model.values import Value
from launchlink.model.view import View

_REPLICA_NUMBER = re.compile(r"(?<=[/-])\d+$")


def check(
    views: Iterable[View], *, block_size: int | None = None, warnings: bool = False
) -> list[Finding]:
    """What is wrong with these engines, alone and together. It needs whole views, not summaries.

    Engines that have ended or are lost serve nobody, and are passed over. `block_size` is
    what a router hashes by. `warnings` adds what may be meant. Raises InvalidInput for summaries.
    """
    present, found = [], []
    for view in filter(is_judged, views):
        try:
            present.append(upgraded(view))
        except ODD_FIELDS as error:
            found.append(unreadable([view], error))
    resolved = [view for view in present if view.fields and view.phase.live]
    if not (resolved or found) and (summary := next(filter(_may_be_summary, present), None)):
        raise InvalidInput(
            f"the view of {summary.name} has no fields: check needs more than a summary"
        )
    found += [
        *(finding for view in present for finding in _alone(view)),
        *check_transfers(resolved),
        *_nodes(resolved),
        *_hashing(resolved),
        *_ports(resolved),
        *(finding for view in resolved if block_size for finding in _router(view, block_size)),
    ]
    return [finding for finding in found if warnings or not finding.warning]


def is_judged(view: View) -> bool:
    return view.plan or not (view.phase.ended or view.phase is Phase.LOST)


def _may_be_summary(view: View) -> bool:
    has_resolved = view.phase.live and view.phase not in (Phase.RESOLVING, Phase.UNKNOWN)
    return has_resolved and not view.noticed(NoticeCode.TOO_LARGE)


def _router(view: View, size: int) -> Iterator[Finding]:
    if view.is_follower and not (view.kv and view.kv.sources):
        return
    if view.kv and view.role != "decode" and (why := _why_no_events(view)):
        yield Finding(
            "router", f"a router finds no cached prefix on {view.name}: {why}", (view.name,)
        )
    if not view.kv:
        yield Finding(
            "router", f"{view.name} is {view.phase}, with no block size yet", (view.name,)
        )
    elif (theirs := view.kv.event_block_size) != size:
        message = (
            f"the router hashes blocks of {size}, but the events of {view.name} have {theirs}, "
            "so it finds no cached prefix there"
        )
        yield Finding("router", message, (view.name,), "event_block_size", {view.name: theirs})


def _why_no_events(view: View) -> str:
    causes = view.noticed(NoticeCode.NO_KV_EVENTS)
    if causes or view.mode == "outside" or not view.kv or view.kv.sources or view.kv.outbound:
        return "; ".join(causes)
    return "it publishes no KV events. Declare KvEvents, as with --kv-events"


def _alone(view: View) -> Iterator[Finding]:
    def finding(rule: str, message: str, key: str = "") -> Finding:
        return Finding(rule, f"{view.name} {message}", (view.name,), key)

    if view.phase.ended:
        yield finding("failed", f"would not boot: {view.reason}")
        return
    if view.phase is Phase.UNKNOWN:
        yield finding("unresolved", "is in a phase that this launchlink is too old to know")
    elif view.phase is Phase.RESOLVING:
        yield finding("unresolved", "has not resolved yet, so it cannot be checked")
    elif not view.fields:
        yield finding("unreadable", "has no fields in this view, so it cannot be checked")
    if view.stale and not view.detached:
        yield finding(
            "stale", f"is stale: a restart would change {', '.join(map(str, view.pending)) or 'it'}"
        )
    yield from (replace(finding("notice", f"says: {text}"), warning=True) for text in view.notices)
    for receipt in view.receipts:
        lost = receipt.origin is Origin.REQUIRE and receipt.outcome is Outcome.OVERRIDDEN
        if lost and not _yielded(receipt, view):
            yield finding("lost-requirement", f"has lost one: {receipt}", receipt.field)


def _yielded(receipt: Receipt, view: View) -> bool:
    own = (e for e in view.history if (e.source, e.name) == (receipt.source, receipt.name))
    return any(receipt.field in entry.yielded for entry in own)


def _nodes(views: Sequence[View]) -> Iterator[Finding]:
    places = {view.name: view.node for view in views if view.node}
    # Nodes that do not know their count have no numbers, and need not be alike.
    spread = [view for view in views if view.node and view.node.rendezvous and view.node.count]
    for nodes in grouped(spread, lambda view: (view.kind, places[view.name].rendezvous)):
        yield from among(nodes, _started_alike(nodes))
        for twins in grouped(nodes, lambda view: places[view.name].rank):
            if len(names := tuple(view.name for view in twins)) > 1:
                message = f"{' and '.join(names)} both have node_rank {places[names[0]].rank}"
                yield Finding("nodes", message, names, "node_rank")


def _started_alike(nodes: Sequence[View]) -> Iterator[Finding]:
    rules, why = rules_of(nodes[0]), "The nodes of one engine must be started alike"
    yield from disagreement("nodes", "version", nodes, lambda view: view.version, why)
    for key in nodes[0].fields:
        own = re.fullmatch(rules.per_node_fields, key) or is_per_process(key, nodes)
        if not own and all(key in view.fields for view in nodes):
            read = functools.partial(shared_part, key=key)
            yield from disagreement("nodes", key, nodes, read, why)


def _hashing(views: Sequence[View]) -> Iterator[Finding]:
    why = "A router hashes one way for a model, and finds no cached prefix on the others"
    readers: dict[str, Callable[[View], Any]] = {
        "event_block_size": lambda view: view.kv and view.kv.event_block_size,
        "bigram": lambda view: view.kv and view.kv.bigram,
    }
    # Prefill and decode have routers of their own.
    cached = [view for view in views if view.kv]
    for workers in grouped(cached, lambda v: (v.model or _replica_set(v), role_of(v))):
        for key, read in readers.items():
            yield from disagreement("hashing", key, workers, read, why)
        hashings = {v.name: v.kv.hashing for v in workers if v.kv and v.kv.hashing}
        for alike in grouped((v for v in workers if v.name in hashings), lambda v: v.kind):
            for key in ("algorithm", "seed", "lookahead", "as_bytes"):
                read = functools.partial(_of_hashing, key=key)
                yield from disagreement("hashing", f"hashing.{key}", alike, read, why)
        publishing = [view for view in workers if view.kv and (view.kv.sources or view.kv.outbound)]
        formats = disagreement("hashing", "the event format", publishing, _event_format, why)
        yield from among(publishing, formats)


def _of_hashing(view: View, key: str) -> Value:
    assert view.kv
    value: Value = getattr(view.kv.hashing, key)
    random = key == "seed" and value is None and (view.kv.sources or view.kv.outbound)
    return f"random, in {view.name}" if random else value


def _ports(views: Sequence[View]) -> Iterator[Finding]:
    sockets = [
        # Nobody knows which plans will share a host.
        ((view.name if view.plan else view.host if local else "", endpoint), view.name, use)
        for view in views
        for endpoint, local, use in _sockets(view)
    ]
    for users in grouped(sockets, lambda socket: socket[0]):
        if len(users) > 1:
            uses = " and ".join(f"{name}'s {use}" for _, name, use in users)
            names = tuple(dict.fromkeys(name for _, name, _ in users))
            yield Finding("ports", f"{users[0][0][1]} is the endpoint of {uses}", names)


def _sockets(view: View) -> Iterator[tuple[str, bool, str]]:
    for source in view.kv.sources if view.kv else ():
        yield source.endpoint, source.local_only, f"events of rank {source.dp_rank}"
        if source.replay_endpoint:
            yield source.replay_endpoint, source.local_only, f"replay of rank {source.dp_rank}"
    for metrics in view.metrics:
        yield metrics.endpoint, metrics.local_only, f"metrics of rank {metrics.dp_rank}"


def _replica_set(view: View) -> Hashable:
    """Where the model is not known, only numbered replicas are taken to serve the same one.

    Neither a kind nor a parent name would do: prod/llama and prod/qwen may share both.
    """
    context_length = view.capacity and view.capacity.context_length
    return view.kind, _REPLICA_NUMBER.sub("*", view.name), context_length


def _event_format(view: View) -> Value:
    return rules_of(view).event_format(view)
