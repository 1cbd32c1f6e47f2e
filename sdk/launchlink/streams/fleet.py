"""Keeps a reader on each rank of each engine, as their views come and go."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterable, Callable
from functools import partial
from typing import NamedTuple

import zmq

from launchlink.client.verdicts import REVIVAL
from launchlink.model.phases import Phase
from launchlink.model.view import View
from launchlink.streams.events import Cleared, Unreadable
from launchlink.streams.offers import Offers
from launchlink.streams.reader import Address, Item, RankReader

_TICK = 0.05


class Turn(NamedTuple):
    view: View
    dp_rank: int
    items: list[Item]


class _Rank(NamedTuple):
    incarnation: str
    offer: Address | str
    reader: RankReader | None


async def follow(
    views: AsyncIterable[View], offers: Callable[[View], Offers]
) -> AsyncGenerator[Turn, None]:
    """What each rank has sent, a few batches at a time. It ends when the views do."""
    fleet = _Fleet(offers)
    watch = asyncio.create_task(fleet.watch(views))
    try:
        while not watch.done():
            await fleet.woken()
            for turn in fleet.changes():
                yield turn
            for name, dp_rank in fleet.take_ready():
                if sent := fleet.read(name, dp_rank):
                    yield sent
        watch.result()
    finally:
        watch.cancel()
        fleet.close()
        await asyncio.wait([watch])


class _Fleet:
    def __init__(self, offers: Callable[[View], Offers]) -> None:
        self._offers = offers
        self._context: zmq.Context[zmq.Socket[bytes]] = zmq.Context()
        self._context.set(zmq.MAX_SOCKETS, self._context.get(zmq.SOCKET_LIMIT))
        self._wake = asyncio.Event()
        self._news: dict[str, View] = {}
        self._views: dict[str, View] = {}
        self._ranks: dict[str, dict[int, _Rank]] = {}
        # The time at which each lost engine's blocks are cleared.
        self._lost: dict[str, float] = {}
        self._ready: dict[tuple[str, int], None] = {}
        self._next_tick = 0.0

    async def watch(self, views: AsyncIterable[View]) -> None:
        try:
            async for view in views:
                self._news[view.name] = view
                self._wake.set()
        finally:
            self._wake.set()

    async def woken(self) -> None:
        if self._wake.is_set():
            await asyncio.sleep(0)  # Else a busy stream would starve every other task.
        else:
            tick = asyncio.get_running_loop().call_later(_TICK, self._wake.set)
            try:
                await self._wake.wait()
            finally:
                tick.cancel()
        self._wake.clear()

    def changes(self) -> list[Turn]:
        news, self._news, turns, now = self._news, {}, [], time.monotonic()
        for name, view in news.items():
            known = self._views.get(name)
            if view.phase is Phase.LOST and known and known.incarnation == view.incarnation:
                # It may only be cut off from the service, and still serve.
                self._lost.setdefault(name, now + REVIVAL)
            else:
                turns += self._update(view, self._offers(view) if view.phase.live else {})
        for name in [name for name, deadline in self._lost.items() if now >= deadline]:
            turns += self._update(self._views[name], {})
        return turns

    def take_ready(self) -> list[tuple[str, int]]:
        if (now := time.monotonic()) >= self._next_tick:
            self._next_tick = now + _TICK
            for name, ranks in self._ranks.items():
                for dp_rank, rank in ranks.items():
                    if rank.reader and now >= rank.reader.due:
                        self._ready[name, dp_rank] = None
        ready, self._ready = self._ready, {}
        return list(ready)

    def read(self, name: str, dp_rank: int) -> Turn | None:
        rank = self._ranks.get(name, {}).get(dp_rank)
        try:
            items = rank.reader.read() if rank and rank.reader else None
        except zmq.ZMQError as error:
            assert rank
            assert rank.reader
            rank.reader.close()
            self._ranks[name][dp_rank] = rank._replace(reader=None)
            items = [Unreadable(reason=f"its replay socket cannot be dialled: {error}")]
        return Turn(self._views[name], dp_rank, items) if items else None

    def close(self) -> None:
        for ranks in self._ranks.values():
            for rank in ranks.values():
                if rank.reader:
                    rank.reader.close()
        self._context.destroy(linger=0)

    def _update(self, view: View, offers: Offers) -> list[Turn]:
        name, turns = view.name, []
        ranks = self._ranks.pop(name, {})
        before = self._views.pop(name, view)
        self._lost.pop(name, None)
        for dp_rank, rank in list(ranks.items()):
            if (rank.incarnation, rank.offer) != (view.incarnation, offers.get(dp_rank)):
                del ranks[dp_rank]
                if rank.reader:
                    rank.reader.close()
                turns.append(Turn(before, dp_rank, [Cleared()]))
        for dp_rank in sorted(offers.keys() - ranks.keys()):
            offer, reader = offers[dp_rank], None
            why = offer if isinstance(offer, str) else ""
            if isinstance(offer, Address):
                try:
                    reader = RankReader(self._context, offer, partial(self._mark, name, dp_rank))
                except zmq.ZMQError as error:
                    why = f"{offer.endpoint} cannot be dialled: {error}"
            ranks[dp_rank] = _Rank(view.incarnation, offer, reader)
            self._mark(name, dp_rank)
            turns += [Turn(view, dp_rank, [Unreadable(reason=why)])] if why else []
        if ranks:
            self._ranks[name], self._views[name] = ranks, view
        return turns

    def _mark(self, name: str, dp_rank: int) -> None:
        self._ready[name, dp_rank] = None
        self._wake.set()
