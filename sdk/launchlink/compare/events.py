"""Compares the block sizes that live KV events carry with those in the views."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncIterator, Sequence

from launchlink.model.findings import Finding
from launchlink.model.kv import KvDescription
from launchlink.model.view import View
from launchlink.streams import Stored, Unreadable, offers
from launchlink.streams.decoding import events_of

RULE = "events"


def check_events(views: Sequence[View], timeout: float) -> list[Finding]:
    """Listens until each rank has stored a block. One that stays silent is a finding too."""
    findings = [
        Finding(RULE, f"{view.name} is {view.phase}, with no event socket yet", (view.name,))
        for view in views
        if not (offers.of_events(view) or view.is_follower)
    ]
    # For each rank that is not settled yet: what to say if nothing else arrives.
    silent = f"stored no block in {timeout:g} s. Send it a new prompt of a block or more meanwhile"
    pending = {(view.name, rank): silent for view in views for rank in offers.of_events(view)}
    faults: dict[tuple[str, int], str] = {}
    by_name = {view.name: view for view in views}

    async def given() -> AsyncIterator[View]:
        for view in views:
            yield view
        await asyncio.sleep(timeout)

    async def listen() -> None:
        async with contextlib.aclosing(events_of(given())) as events:
            async for event in events:
                rank, kv = (event.engine, event.dp_rank), by_name[event.engine].kv
                if rank in pending and isinstance(event, Unreadable):
                    del pending[rank]
                    faults[rank] = f"cannot be read: {event.reason}"
                elif rank in pending and kv and isinstance(event, Stored) and _is_main(event, kv):
                    size, stated = event.block_size, kv.event_block_size
                    pending[rank] = f"carries blocks of {size}, but the view says {stated}"
                    if size == stated:
                        del pending[rank]
                    elif size > stated or len(event.hashes) > 1:  # A last block may be short.
                        faults[rank] = pending.pop(rank)
                if not pending:
                    return

    if pending:
        asyncio.run(listen())
    return findings + [
        Finding(RULE, f"rank {rank} of {name} {fault}", (name,))
        for (name, rank), fault in sorted({**pending, **faults}.items())
    ]


def _is_main(event: Stored, kv: KvDescription) -> bool:
    """Other groups have sizes of their own, and so may offloaded blocks."""
    return event.group == kv.main_group and event.medium in (None, "GPU")
