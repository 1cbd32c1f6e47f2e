"""What the known engines would make of a declaration."""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from itertools import islice

from launchlink.model.declarations import Declaration
from launchlink.model.preview import Effect
from launchlink.model.resolution import RejectionCode
from launchlink.service.rpc.reader import Reader
from launchlink.service.state.history import Kind
from launchlink.service.state.judging import Judge
from launchlink.service.state.registry import Registry
from launchlink.service.state.store import Store, read_history
from launchlink.wire.packing import unpack
from launchlink.wire.v1 import service_pb2 as pb
from launchlink.wire.v1 import view_pb2

# Engines with one parent name, kind and version are replicas. Only the latest few are consulted.
_REPLICAS_ASKED = 20
_AT_ONCE = 4
_MAX_REASON = 1000  # The engine chooses this text, for each of a thousand fields.


async def rejected_by_all(
    registry: Registry, reader: Reader, store: Store, declared: Declaration
) -> dict[str, str]:
    """The latest engine's reason, by field or feature. Only what is newly declared is judged."""
    news, found = _news(declared, registry.declared.get(declared.name, declared.source)), None
    if news:
        async with contextlib.aclosing(_known(registry, reader, store, declared.name)) as engines:
            async for message in engines:
                sealed = registry.declared.once(declared, message.name)
                if (rejected := Judge(message).rejections(declared, sealed)) is None:
                    continue  # It neither stops the declaration nor lets it through.
                # What it contradicts may be gone by the next start.
                own = {
                    key: why[:_MAX_REASON]
                    for key, (code, why) in rejected.items()
                    if key in news and code != RejectionCode.CONTRADICTION
                }
                found = own if found is None else {k: why for k, why in found.items() if k in own}
                if not found:
                    break
    return dict(sorted((found or {}).items()))


async def _known(
    registry: Registry, reader: Reader, store: Store, prefix: str
) -> AsyncGenerator[view_pb2.View, None]:
    """The views that have fields, the latest first."""
    names, any_known = _latest_first(registry, prefix), False
    while some := list(islice(names, _AT_ONCE)):
        async for message in reader.whole(some):
            if message.resolution.fields:
                any_known = True
                yield message
    # A process that died before it attached has no fields, but the one that it replaced has.
    listed = () if any_known else registry.engines.names_under(prefix)
    async for entry in read_history(store, reversed(registry.history.at(Kind.ENGINES, listed))):
        if (past := entry.past_engine).kind:
            packed = await store.read_past_view(past.name, past.revision)
            if (message := pb.GetPastResponse.FromString(unpack(packed)).view).resolution.fields:
                message.state.phase = view_pb2.PHASE_STOPPED
                yield message
            return


async def effects(
    registry: Registry, reader: Reader, declared: Declaration
) -> AsyncIterator[Effect]:
    too_late = set(registry.too_late_for(declared))
    live = [name for name, e in registry.engines.under(declared.name).items() if e.phase.live]
    async for message in reader.whole(live):
        name, judge = message.name, Judge(message)
        sealed = registry.declared.once(declared, name)
        pending, rejected = judge.pending(sealed), judge.rejections(declared, sealed) or {}
        reasons = {key: why[:_MAX_REASON] for key, (_, why) in rejected.items()}
        yield Effect(name, name in too_late, pending, reasons)


def _news(declared: Declaration, before: Declaration | None) -> set[str]:
    """The fields and the kinds of features that it does not just repeat."""
    fields, features = (before.fields, before.features) if before else ({}, ())
    held = {key: repr(value) for key, value in fields.items()}
    return {
        *(key for key, value in declared.fields.items() if held.get(key) != repr(value)),
        *(feature.kind for feature in declared.features if feature not in features),
    }


def _latest_first(registry: Registry, prefix: str) -> Iterator[str]:
    asked: Counter[object] = Counter()
    engines = registry.engines.under(prefix).items()
    for name, engine in sorted(engines, key=lambda item: -item[1].changed_at):
        replicas = name.rpartition("/")[0], engine.kind, engine.version, engine.phase.live
        asked[replicas] += bool(engine.sequence)
        if engine.sequence and asked[replicas] <= _REPLICAS_ASKED:
            yield name
