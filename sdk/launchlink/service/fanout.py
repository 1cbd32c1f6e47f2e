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
        self._closed = False

    def mark(self, name: str) -> None:
        self._changed[name] = None
        self._wake.set()

    def close(self) -> None:
        self._closed = True
        self._wake.set()

    async def next(self) -> str | None:
        """None once the service is stopping."""
        while not self._changed:
            if self._closed:
                return None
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

    def close(self) -> None:
        for watchers in self._watchers.values():
            for watcher in watchers:
                watcher.close()

    def notify(self, name: str) -> None:
        for prefix in ("", *lineage(name)):
            for watcher in self._watchers.get(prefix, ()):
                watcher.mark(name)
