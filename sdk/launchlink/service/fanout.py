"""Tells watchers which engines changed."""

import asyncio
import contextlib
from collections.abc import Iterator

from launchlink.model.names import lineage


class Watcher:
    """Holds names and no views, so a slow reader skips ahead and costs no memory."""

    def __init__(self) -> None:
        self._changed: dict[str, None] = {}
        self._wake = asyncio.Event()

    def mark(self, name: str) -> None:
        self._changed[name] = None
        self._wake.set()

    async def next(self) -> str:
        while not self._changed:
            self._wake.clear()
            await self._wake.wait()
        name = next(iter(self._changed))
        del self._changed[name]
        return name


class Fanout:
    def __init__(self) -> None:
        self._watchers: dict[str, set[Watcher]] = {}

    @contextlib.contextmanager
    def watch(self, prefix: str) -> Iterator[Watcher]:
        watcher = Watcher()
        self._watchers.setdefault(prefix, set()).add(watcher)
        try:
            yield watcher
        finally:
            self._watchers[prefix].remove(watcher)
            if not self._watchers[prefix]:
                del self._watchers[prefix]

    def notify(self, name: str) -> None:
        for prefix in ("", *lineage(name)):
            for watcher in self._watchers.get(prefix, ()):
                watcher.mark(name)
