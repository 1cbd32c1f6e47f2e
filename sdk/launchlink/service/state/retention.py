"""Drops what has been kept for long enough."""

import time
from functools import partial

from launchlink.service.state.history import Place
from launchlink.service.state.records import Change
from launchlink.service.state.registry import Registry
from launchlink.service.state.writer import GROUP, Writer


async def sweep(writer: Writer, registry: Registry, retention: float) -> None:
    before = time.time() - retention
    ended = (name for name, engine in registry.engines.items() if engine.is_over(before))
    await writer.write_each(ended, partial(Registry.forget, before=before))
    old = registry.history.outdated(time.time())
    for start in range(0, len(old), GROUP):
        await writer.write(partial(_drop, old[start : start + GROUP]))


def _drop(places: list[Place], registry: Registry) -> Change:
    return Change(registry.revision, history=dict.fromkeys(places))
