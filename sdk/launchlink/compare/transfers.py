"""What keeps one engine from passing its KV cache to another."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from launchlink.compare.rules import among, rules_of
from launchlink.model.findings import Finding, disagreement, grouped
from launchlink.model.values import Value
from launchlink.model.view import View
from launchlink.support.rules import PREFILL_DECODE

_MUST = "Prefill and decode must agree on it, or no KV cache can be transferred"


def check_transfers(views: Sequence[View]) -> Iterator[Finding]:
    """Engines whose connector both sends and receives are all checked against each other."""
    peers = [v for v in views if v.model and (role_of(v) != "aggregated" or v.transfer)]
    paired, unmatched = [], []  # The same weights may go by two names.
    for group in grouped(peers, lambda view: view.model):
        if _pairs_up(group):
            paired.append(group)
        else:
            unmatched += [view for view in group if role_of(view) != "aggregated"]
    if _pairs_up(unmatched):
        paired.append(unmatched)
    elif paired:
        for view in unmatched:
            message = f"{view.name} is a {role_of(view)} of {view.model}, with no other half here"
            yield Finding(PREFILL_DECODE, message, (view.name,))
    for group in paired:
        yield from disagreement(PREFILL_DECODE, "the engine", group, lambda v: v.kind, _MUST)
        for alike in filter(_pairs_up, grouped(group, lambda view: view.kind)):
            yield from among(alike, _of_one_kind(alike))


def _of_one_kind(views: Sequence[View]) -> Iterator[Finding]:
    yield from _terms(views)
    prefills, decodes = ([v for v in views if role_of(v) == r] for r in ("prefill", "decode"))
    yield from _versions(prefills, decodes)
    yield from rules_of(views[0]).mismatches(prefills, decodes)
    yield from _context_lengths(views)


def _pairs_up(views: Sequence[View]) -> bool:
    roles = {role_of(view) for view in views}
    return len(roles) > 1 or (roles == {"aggregated"} and len(views) > 1)


def _terms(views: Sequence[View]) -> Iterator[Finding]:
    stated = {
        view.name: {"the connector": transfer.connector, **transfer.terms}
        for view in views
        if (transfer := view.transfer)
    }
    differing = set()
    for key in dict.fromkeys(key for terms in stated.values() for key in terms):
        holders = [view for view in views if key in stated.get(view.name, ())]
        if _pairs_up(holders) and not (key == "kv.dtype" and "kv_cache_dtype" in differing):
            read = functools.partial(_term, stated, key)
            for finding in disagreement(PREFILL_DECODE, key, holders, read, _MUST):
                differing.add(key)
                yield finding


def _term(stated: Mapping[str, Mapping[str, Value]], key: str, view: View) -> Value:
    return stated[view.name][key]


def _versions(prefills: Sequence[View], decodes: Sequence[View]) -> Iterator[Finding]:
    """One engine of each version stands for all."""
    for prefill in {view.version: view for view in prefills}.values():
        for decode in {view.version: view for view in decodes}.values():
            sender, receiver = prefill.transfer, decode.transfer
            if (
                sender
                and receiver
                and receiver.strict
                and (new := set(sender.announces) - set(receiver.announces))
            ):
                message = (
                    f"{prefill.name} ({prefill.version}) announces {', '.join(sorted(new))}, which "
                    f"fails the handshake of {decode.name} ({decode.version}). Upgrade it first"
                )
                versions = {view.name: view.version for view in (prefill, decode)}
                yield Finding(PREFILL_DECODE, message, tuple(versions), "version", versions)


def _context_lengths(views: Sequence[View]) -> Iterator[Finding]:
    why = "A request that only one side has room for fails"
    found = disagreement(PREFILL_DECODE, "context_length", views, _context_length, why)
    return (replace(finding, warning=True) for finding in found)


def _context_length(view: View) -> int | None:
    return view.capacity.context_length if view.capacity else view.fields.get("context_length")


def role_of(view: View) -> str:
    """An engine that states no role is taken to do both parts itself."""
    return view.role or "aggregated"
