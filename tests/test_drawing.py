import io

from hypothesis import given
from hypothesis import strategies as st
from rich.console import Console
from rich.text import Text

from launchlink.cli.output import table

CELLS = st.text("ab 語é\n", max_size=8) | st.sampled_from(["ready", "failed", "[red]x"])


def shown(renderable, width):
    """Each line's text, and the style of each character in it that can be seen."""
    console = Console(file=io.StringIO(), width=width, force_terminal=True, color_system="standard")
    console.print(renderable)
    return [
        (
            line.plain.rstrip(),
            [line.get_style_at_offset(console, n) for n, c in enumerate(line.plain) if c != " "],
        )
        for line in map(Text.from_ansi, console.file.getvalue().splitlines())
    ]


@given(st.lists(st.tuples(CELLS, CELLS, CELLS), min_size=1, max_size=3), st.integers(10, 40))
def test_a_table_that_fits_is_drawn_as_rich_would(rows, width):
    grid = table(["A", "BB B", "C"], rows)
    assert shown(grid, width) == shown(grid.__rich__().wrapped(), width)
