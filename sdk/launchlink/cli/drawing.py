"""Draws a table with rich."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, RenderResult
from rich.segment import Segment
from rich.style import Style
from rich.table import Table
from rich.text import Text

_GAP = 2
_HEADER = Style(bold=True)
_STYLES = {
    **dict.fromkeys(["ready", "applied"], Style(color="green")),
    **dict.fromkeys(["overridden", "lost", "standby"], Style(color="yellow")),
    **dict.fromkeys(["failed", "rejected"], Style(color="red")),
}


@dataclass(frozen=True)
class Drawing:
    """rich's own table takes over a millisecond a row, so it is used only where cells must wrap."""

    headers: Sequence[str]
    rows: Sequence[Sequence[str]]

    def __rich_console__(self, _: Console, options: ConsoleOptions) -> RenderResult:
        columns = zip(self.headers, *self.rows, strict=True)
        widths = [max(map(cell_len, column)) + _GAP for column in columns]
        if not 0 < sum(widths) - _GAP <= options.max_width:
            yield self.wrapped()
            return
        widths[-1] -= _GAP
        for row in (self.headers, *self.rows):
            for cell, width in zip(row, widths, strict=True):
                style = _HEADER if row is self.headers else _STYLES.get(cell)
                yield Segment(cell, style)
                yield Segment(" " * (width - cell_len(cell)))
            yield Segment.line()

    def wrapped(self) -> Table:
        grid = Table(box=None, pad_edge=False, header_style=_HEADER)
        for header in self.headers:
            grid.add_column(header, overflow="fold")
        for row in self.rows:
            grid.add_row(*(Text(cell, style=_STYLES.get(cell, "")) for cell in row))
        return grid
