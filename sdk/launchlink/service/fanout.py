"""Tells watchers which engines changed."""

import asyncio
import contextlib
import copy
from collections import OrderedDict
from collections.abc import Iterator

from launchlink.model.errors import LaunchlinkError, Unavailable
from launchlink.model.names import lineage
from launchlink.service.access import Grant

# Watchers that fall this far behind start over, or pod churn would grow them without bound.
MAX_BEHIND = 200_000


class Watcher:
    """Holds names and no views, so a slow reader skips ahead and costs no memory."""

    def __init__(self, grant: Grant) -> None:
        self.grant = grant
        self._changed: OrderedDict[str, None] = OrderedDict()
        self._waiting: asyncio.Future[None] | None = None
        self._ending: LaunchlinkError | None = None

    def mark(self, name: str) -> None:
        if len(self._changed) >= MAX_BEHIND:
            self.end(Unavailable("this watch fell too far behind: start over"))
        elif not self._ending and self.grant.covers(name):
            self._changed[name] = None
            self._wake()

    def end(self, why: LaunchlinkError) -> None:
        self._ending = why
        self._changed.clear()
        self._wake()

    def check(self) -> None:
        if self._ending:
            raise copy.copy(self._ending)  # Or its traceback would grow with each watcher.

    async def next(self) -> str:
        while not self._changed:
            self.check()
            self._waiting = asyncio.get_running_loop().create_future()
            await self._waiting
        return self._changed.popitem(last=False)[0]

    def _wake(self) -> None:
        if self._waiting and not self._waiting.done():
            self._waiting.set_result(None)


class Fanout:
    def __init__(self) -> None:
        self._watchers: dict[str, set[Watcher]] = {}

    def __iter__(self) -> Iterator[Watcher]:
        return (watcher for watchers in self._watchers.values() for watcher in watchers)

    @contextlib.contextmanager
    def watch(self, prefix: str, grant: Grant) -> Iterator[Watcher]:
        watcher = Watcher(grant)
        self._watchers.setdefault(prefix, set()).add(watcher)
        try:
            yield watcher
        finally:
            self._watchers[prefix].remove(watcher)
            if not self._watchers[prefix]:
                del self._watchers[prefix]

    def end(self, why: LaunchlinkError) -> None:
        for watcher in self:
            watcher.end(why)

    def notify(self, name: str) -> None:
        for prefix in ("", *lineage(name)):
            for watcher in self._watchers.get(prefix, ()):
                watcher.mark(name)
