"""Writing to a terminal or a pipe. Text from engines and users stays text."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import click
from rich.console import Console
from rich.table import Table
from rich.text import Text

_STYLES = {
    **dict.fromkeys(["ready", "applied"], "green"),
    **dict.fromkeys(["overridden", "lost", "standby"], "yellow"),
    **dict.fromkeys(["failed", "rejected"], "red"),
}


def printable(text: str) -> str:
    """Escapes whatever could move the cursor, or pass for another line."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def say(text: str) -> None:
    """A line for the person, apart from the command's result."""
    click.echo(f"launchlink: {printable(text)}", err=True)


def print_lines(*lines: str) -> None:
    for line in lines:
        click.echo(printable(line))


def print_json(document: Any, *, indent: int | None = 2) -> None:
    click.echo(json.dumps(document, indent=indent, allow_nan=False))


def table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> Table:
    grid = Table(box=None, pad_edge=False, header_style="bold")
    for header in headers:
        grid.add_column(header, overflow="fold")
    for row in rows:
        grid.add_row(*(Text(printable(str(c)), style=_STYLES.get(str(c), "")) for c in row))
    return grid


def print_table(grid: Table) -> None:
    console = Console(width=None if sys.stdout.isatty() else 10_000)
    with console.capture() as captured:
        console.print(grid)
    for line in captured.get().splitlines():
        click.echo(line.rstrip())
