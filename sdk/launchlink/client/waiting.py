"""One wait: its clock, and what its watch has told it. `verdicts.py` decides.

A client reads the watch on a thread or task of its own, and puts all it hears in the wait's inbox.
So the caller can sleep until there is news, or until the time alone would change the verdict.
"""

from __future__ import annotations

import math
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from launchlink.client import calls
from launchlink.client.own_launch import OwnLaunch
from launchlink.client.verdicts import (
    Evidence,
    Exit,
    Failed,
    Goal,
    Launcher,
    NotYet,
    Outage,
    Ready,
    Sighting,
    judge,
    sighted,
)
from launchlink.client.watch import News, Watch
from launchlink.model.client_errors import EngineEnded
from launchlink.model.errors import InvalidInput, LaunchlinkError, Unreachable
from launchlink.model.names import check_name
from launchlink.model.phases import Phase
from launchlink.model.view import View
from launchlink.wire.retry import as_timeout, check_seconds

# How soon to read again the engines whose whole views did not bear the watch out.
_RECHECK = 0.25
# From this many on, a listing is worth it, although it waits a moment for any that is unheard.
_LISTED_FROM = 100

Message = News | Exit | Exception
"""What an inbox holds. An exception is the end of the watch."""


class Wait:
    """It takes a caller's arguments, and raises InvalidInput for a bad one."""

    def __init__(
        self,
        address: str,
        name: str,
        count: int | None = None,
        *,
        timeout: float | None,
        current: bool = False,
        launcher: Launcher | None = None,
    ) -> None:
        if count is not None and not (isinstance(count, int) and count >= 1):
            raise InvalidInput(f"count must be at least 1, not {count!r}")
        seconds = math.inf if timeout is None else check_seconds(timeout)
        self._goal = Goal(name if count else check_name(name), count, seconds, current, launcher)
        self._began = time.monotonic()
        self._engines: dict[str, Sighting] = {}
        silence = Outage(0, Unreachable(address, "it did not answer in time"))
        self._known = Evidence(self._engines, reached=False, listed=False, outage=silence)
        self._first_listing = True
        self._until = 0.0
        self.rest = 0.0
        """Seconds for news to gather, so that judging a large fleet takes half the time at most."""

    def watch(self, patience: float) -> Watch:
        """The watch whose news it needs."""
        return Watch(patience, self._goal.name, summary=True, judged=self._goal.current)

    @property
    def sleep(self) -> float | None:
        """The longest to wait for news before the next verdict."""
        return as_timeout(self._until - self._now())

    def verdict(self, messages: Iterable[Message]) -> Ready | Failed | NotYet:
        """Given what the inbox has got since the last one."""
        for message in messages:
            if isinstance(message, Exception):
                raise message
            if isinstance(message, News):
                self._hear(message)
            elif (self._goal.count or 1) == 1:  # One process is no fleet.
                self._known = replace(self._known, exit=message)
        verdict = judge(self._goal, self._known, now := self._now())
        self.rest = self._now() - now
        self._until = verdict.until if isinstance(verdict, NotYet) else now
        if self._known.doubted:
            self._known = replace(self._known, doubted=frozenset())
            self._until = min(self._until, now + _RECHECK)
        return verdict

    def reads(self, summaries: Sequence[View]) -> list[calls.Call[dict[str, View]]]:
        """The calls for their whole views: one listing, if that would bring few others."""
        names = dict.fromkeys(summary.name for summary in summaries)
        if len(names) >= max(_LISTED_FROM, len(self._engines) / 2):
            return [calls.views(self._goal.name, False).then(partial(_named, names))]
        return [calls.get(name, False, None).then(lambda v: {v.name: v}) for name in names]

    def confirms(self, summaries: Sequence[View], whole: Mapping[str, View]) -> bool:
        """Whether the whole views, read since the verdict, are still ready."""
        doubted = frozenset(
            summary.name
            for summary in summaries
            if not (view := whole.get(summary.name))
            or (view.incarnation, view.phase) != (summary.incarnation, Phase.READY)
            or self._goal.lacks(view)
        )
        self._known = replace(self._known, doubted=doubted)
        return not doubted

    def _hear(self, news: News) -> None:
        now = self._now()
        at = 0 if self._first_listing else now
        for view in news.views:
            before = self._engines.get(view.name)
            self._engines[view.name] = sighted(self._goal, before, view, at, news.removed)
            if isinstance(self._goal.launcher, OwnLaunch):
                self._goal.launcher.saw(view)
        self._first_listing = self._first_listing and not news.listed
        if news.error:
            since = self._known.outage.since if self._known.outage else now
            self._known = replace(self._known, listed=False, outage=Outage(since, news.error))
        else:
            self._known = replace(self._known, reached=True, listed=news.listed, outage=None)

    def _now(self) -> float:
        return time.monotonic() - self._began


def _named(names: Iterable[str], views: Iterable[View]) -> dict[str, View]:
    listed = {view.name: view for view in views}
    return {name: listed[name] for name in names if name in listed}


def summaries_in(error: LaunchlinkError) -> list[View]:
    """The view that the error hands its caller, if the service has a whole one for it."""
    return [error.view] if isinstance(error, EngineEnded) and error.view.incarnation else []


def made_whole(error: LaunchlinkError, whole: Mapping[str, View]) -> LaunchlinkError:
    """The error with the whole view, unless the engine has moved on."""
    if isinstance(error, EngineEnded) and (view := whole.get(error.view.name)):
        same = (view.incarnation, view.phase) == (error.view.incarnation, error.view.phase)
        error.view = view if same else error.view
    return error
