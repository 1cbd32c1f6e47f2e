"""Writing to a terminal or a pipe. Text from engines and users stays text.

Importing rich takes as long as importing gRPC, so it waits until something is drawn.
"""

from __future__ import annotations

import contextlib
import json
import shutil
import sys
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import click

_WRAPS_AT = 30


def printable(text: str) -> str:
    """Escapes whatever could move the cursor, or pass for another line."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def say(text: str) -> None:
    """A line for the person, apart from the command's result."""
    click.echo(f"launchlink: {printable(text)}", err=True)


def print_lines(*lines: str) -> None:
    for line in lines:
        click.echo(printable(line))


def print_json(document: Any, *, indent: int | None = 2) -> None:
    click.echo(json.dumps(document, indent=indent, allow_nan=False))


@dataclass(frozen=True)
class Table:
    headers: list[str]
    rows: list[list[str]]

    def __rich__(self) -> Any:
        from launchlink.cli.drawing import Drawing

        return Drawing(self.headers, self.rows)


def table(
    headers: Sequence[str], rows: Iterable[Sequence[object]], spare: Sequence[str] = ()
) -> Table:
    """Empty columns are left out, and so are the `spare` ones, in order, until the rest fit."""
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = {
        column: max(len(header), *(min(len(row[column]), _WRAPS_AT) for row in cells))
        for column, header in enumerate(headers)
        if any(row[column] for row in cells)
    }
    for header in spare:
        if sum(widths.values()) + 2 * (len(widths) - 1) > width():
            widths.pop(headers.index(header), None)
    return Table([headers[c] for c in widths], [[row[c] for c in widths] for row in cells])


def at_terminal() -> bool:
    return sys.stdout.isatty()


def width() -> int:
    """In a pipe nothing is wrapped, so that grep sees whole rows."""
    return shutil.get_terminal_size().columns if at_terminal() else 10_000


def print_table(grid: Table) -> None:
    from rich.console import Console

    console = Console(width=width())
    with console.capture() as captured:
        console.print(grid)
    click.echo("".join(f"{line.rstrip()}\n" for line in captured.get().splitlines()), nl=False)


def print_wrapped(text: str, indent: str) -> None:
    print_lines(
        *textwrap.wrap(text, min(width(), 100), initial_indent=indent, subsequent_indent=indent)
    )


@contextlib.contextmanager
def busy(doing: str) -> Iterator[None]:
    """A spinner on a terminal, and one line in a log."""
    from rich.console import Console

    console = Console(stderr=True)
    if not console.is_interactive:
        say(doing)
    with console.status(doing) if console.is_interactive else contextlib.nullcontext():
        yield
