"""Tells watchers which engines changed."""

import asyncio
import contextlib
import copy
from collections import OrderedDict
from collections.abc import Iterator

from launchlink.model.errors import LaunchlinkError, Unavailable
from launchlink.model.names import lineage
from launchlink.service.security.access import Grant

# Watchers that fall this far behind start over, or pod churn would grow them without bound.
_MAX_BEHIND = 200_000

_MANY = 10
_REST_FOR_EACH = 0.001
_LONGEST_REST = 0.1


class Watcher:
    """Holds names and no views, so a slow reader skips ahead and costs no memory."""

    def __init__(self, prefix: str, grant: Grant) -> None:
        self.grant = grant
        self._may_see_all = grant.covers(prefix)
        self.withheld: set[str] = set()
        """Engines that it was not sent, since they were unheard."""
        self._changed: OrderedDict[str, None] = OrderedDict()
        self._waiting: asyncio.Future[None] | None = None
        self._ending: LaunchlinkError | None = None

    def mark(self, name: str) -> None:
        if len(self._changed) >= _MAX_BEHIND:
            self.end(Unavailable("this watch fell too far behind: start over"))
        elif not self._ending and (self._may_see_all or self.grant.covers(name)):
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
        self._resting: dict[str, bool] = {}  # Whether it has changed again meanwhile.
        self._withheld: set[str] = set()

    def __iter__(self) -> Iterator[Watcher]:
        return (watcher for watchers in self._watchers.values() for watcher in watchers)

    @contextlib.contextmanager
    def watch(self, prefix: str, grant: Grant) -> Iterator[Watcher]:
        watcher = Watcher(prefix, grant)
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
        """At once, unless many watchers were told of this engine a moment ago.

        Then they are told when that moment is over, so that a burst costs a few rounds of sending.
        """
        if name in self._resting:
            self._resting[name] = True
            return
        audience = self._audience(name)
        for watcher in audience:
            watcher.mark(name)
        if len(audience) >= _MANY:
            self._resting[name] = False
            rest = min(len(audience) * _REST_FOR_EACH, _LONGEST_REST)
            asyncio.get_running_loop().call_later(rest, self._end_rest, name)

    def withhold(self, watcher: Watcher, name: str) -> None:
        watcher.withheld.add(name)
        self._withheld.add(name)

    def release(self, name: str) -> None:
        """Tells the watchers from which this engine was withheld."""
        if name in self._withheld:
            self._withheld.remove(name)
            for watcher in self._audience(name):
                if name in watcher.withheld:
                    watcher.mark(name)

    def _audience(self, name: str) -> list[Watcher]:
        return [w for prefix in ("", *lineage(name)) for w in self._watchers.get(prefix, ())]

    def _end_rest(self, name: str) -> None:
        if self._resting.pop(name):
            self.notify(name)
