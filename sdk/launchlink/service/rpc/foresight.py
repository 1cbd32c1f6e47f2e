"""What the known engines would make of a declaration."""

from __future__ import annotations

from collections import Counter
from collections.abc import AsyncIterator, Iterator
from dataclasses import replace
from itertools import islice

from launchlink.model.acceptance import rejections
from launchlink.model.declarations import Declaration
from launchlink.model.preview import Effect
from launchlink.model.restart import pending_of
from launchlink.model.values import same
from launchlink.service.rpc.reader import Reader
from launchlink.service.state.registry import Registry
from launchlink.wire.acceptance import decode_acceptance
from launchlink.wire.v1 import view_pb2
from launchlink.wire.views import decode_view

# Engines with one parent name, kind and version are replicas. Only the latest few are consulted.
_REPLICAS_ASKED = 20
_AT_ONCE = 4


async def rejected_by_all(
    registry: Registry, reader: Reader, declared: Declaration
) -> dict[str, str]:
    """The latest engine's reason, by field or feature. Only what is newly declared is judged."""
    news, found = _news(declared, registry.declared(declared.name, declared.source)), None
    names = iter(() if news.empty else _latest_first(registry, declared.name))
    while some := list(islice(names, _AT_ONCE)):
        async for message in reader.whole(some):
            if message.resolution.fields:
                own = _rejections(registry, declared, news, message)
                found = own if found is None else {k: why for k, why in found.items() if k in own}
                if not found:
                    return {}
    return dict(sorted((found or {}).items()))


async def effects(
    registry: Registry, reader: Reader, declared: Declaration
) -> AsyncIterator[Effect]:
    too_late = set(registry.too_late_for(declared))
    live = [name for name, e in registry.engines.under(declared.name).items() if e.phase.live]
    async for message in reader.whole(live):
        name, known = message.name, bool(message.resolution.fields)
        pending = pending_of(decode_view(message), registry.would_take(name, declared))
        rejected = _rejections(registry, declared, declared, message) if known else {}
        yield Effect(name, name in too_late, pending, rejected)


def _rejections(
    registry: Registry, declared: Declaration, part: Declaration, message: view_pb2.View
) -> dict[str, str]:
    resolution, acceptance = message.resolution, None
    if resolution.HasField("acceptance"):
        acceptance = decode_acceptance(resolution.acceptance, [*part.require, *part.prefer])
    taken = registry.would_take(message.name, declared)
    beside = {key for each in taken for key in (*each.require, *each.prefer)}
    return rejections(part, decode_view(message), acceptance, beside)


def _news(declared: Declaration, before: Declaration | None) -> Declaration:
    if not before:
        return declared
    held = {**before.prefer, **before.require}
    require, prefer = (
        {
            key: value
            for key, value in fields.items()
            if not (key in held and same(held[key], value))
        }
        for fields in (declared.require, declared.prefer)
    )
    features = tuple(feature for feature in declared.features if feature not in before.features)
    return replace(declared, features=features, require=require, prefer=prefer)


def _latest_first(registry: Registry, prefix: str) -> Iterator[str]:
    asked: Counter[object] = Counter()
    engines = registry.engines.under(prefix).items()
    for name, engine in sorted(engines, key=lambda item: -item[1].changed_at):
        state = engine.view().state
        replicas = name.rpartition("/")[0], state.kind, state.version, engine.phase.live
        asked[replicas] += bool(engine.sequence)
        if engine.sequence and asked[replicas] <= _REPLICAS_ASKED:
            yield name
