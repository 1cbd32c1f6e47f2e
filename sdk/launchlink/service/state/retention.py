"""Drops what has been kept for long enough."""

import time

from launchlink.service.state import history
from launchlink.service.state.mirror import Mirror
from launchlink.service.state.store import Store
from launchlink.service.state.writer import Writer

MAX_ENDED = 20_000


async def sweep(store: Store, mirror: Mirror, writer: Writer, retention: float) -> None:
    engines = mirror.registry.engines.items()
    ends = sorted(engine.changed_at for _, engine in engines if not engine.phase.live)
    before = max(time.time() - retention, ends[-MAX_ENDED] if ends[MAX_ENDED:] else 0)
    old = (name for name, engine in engines if engine.is_over(before))
    await writer.write_each(old, lambda registry, name: registry.forget(name, before))
    for kind, most in history.MAX_ENTRIES.items():
        await store.trim_history(kind, most, time.time() - history.MAX_AGE)
