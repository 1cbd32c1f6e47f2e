"""The events command."""

from __future__ import annotations

import asyncio
import contextlib
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any

import click
from rich.console import RenderableType
from rich.live import Live

from launchlink.cli import completion, options
from launchlink.cli.output import at_terminal, print_json, table
from launchlink.client import AsyncClient
from launchlink.model.values import to_json

_COUNTED = ("stored", "removed", "cleared", "gap")


@click.command()
@click.argument("name", default="", shell_complete=completion.names)
@options.as_json
@options.address
def events(name: str, as_json: bool, address: str | None) -> None:
    """Follow the KV events at and below NAME: a live table, or in a pipe JSON lines."""
    with options.needs_extra("events"):
        from msgspec.structs import asdict

        from launchlink.streams import kv_events

    async def each(handle: Callable[[str, dict[str, Any]], None]) -> None:
        async with (
            AsyncClient(address, timeout=options.PATIENCE) as client,
            contextlib.aclosing(kv_events(client, name)) as stream,
        ):
            async for event in stream:
                handle(type(event).__name__.lower(), asdict(event))

    if as_json or not at_terminal():
        asyncio.run(each(_print_line))
    else:
        tally = _Tally()
        with Live(get_renderable=tally.render, refresh_per_second=4):
            asyncio.run(each(tally.add))


def _print_line(kind: str, event: dict[str, Any]) -> None:
    rank = {"engine": event["engine"], "dp_rank": event["dp_rank"]}
    print_json({"type": kind, **rank, **{k: to_json(v) for k, v in event.items()}}, indent=None)


class _Tally:
    def __init__(self) -> None:
        self._counts: dict[tuple[str, int], Counter[str]] = defaultdict(Counter)
        self._notes: dict[tuple[str, int], str] = {}

    def add(self, kind: str, event: dict[str, Any]) -> None:
        rank = event["engine"], event["dp_rank"]
        self._counts[rank][kind] += len(event["hashes"]) if "hashes" in event else 1
        if "reason" in event or kind == "cleared":
            self._notes[rank] = event.get("reason", "")

    def render(self) -> RenderableType:
        rows = [
            [*rank, *(counts[kind] for kind in _COUNTED), self._notes.get(rank, "")]
            for rank, counts in sorted(self._counts.copy().items())
        ]
        headers = ["ENGINE", "RANK", "BLOCKS STORED", "BLOCKS REMOVED", "CLEARED", "GAPS", "NOTE"]
        return table(headers, rows) if rows else "No events yet. Ctrl-C ends this."
