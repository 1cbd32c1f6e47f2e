"""The ratios as an SVG, on a log scale."""

import math
from html import escape

_LEFT, _WIDTH, _ROW, _TOP = 310, 480, 26, 50
_TICKS = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3)
_COLOURS = {"aim": "#1a7f37", "must": "#0969da", "nothing": "#cf222e"}
_LEGEND = (
    "Dot: median. Line: spread. Bar: must reach. Green met the aim, blue the must, red neither."
)


def draw(rows):
    bottom = _TOP + _ROW * len(rows)
    shapes = [f'<text x="10" y="22">{_LEGEND}</text>']
    for tick in _TICKS:
        colour = "#57606a" if tick == 1 else "#e4e7eb"
        shapes += [
            f'<path d="M{_x(tick)} {_TOP - 14}V{bottom - 8}" stroke="{colour}"/>',
            f'<text x="{_x(tick)}" y="{bottom + 8}" text-anchor="middle">{tick:g}</text>',
        ]
    for number, row in enumerate(rows):
        y, colour = _TOP + _ROW * number, _COLOURS[row["reached"]]
        spread = f"M{_x(row['least'])} {y}H{_x(row['most'])}"
        label = escape(row["measure"]) + " (more is better)" * (row["aim"] > row["must"])
        shapes += [
            f'<text x="{_LEFT - 10}" y="{y + 4}" text-anchor="end">{label}</text>',
            f'<path d="M{_x(row["must"])} {y - 8}v16" stroke="#24292f" stroke-width="2"/>',
            f'<path d="{spread}" stroke="{colour}" stroke-width="2"/>',
            f'<circle cx="{_x(row["ratio"])}" cy="{y}" r="4" fill="{colour}"/>',
        ]
    size = f'width="{_LEFT + _WIDTH + 20}" height="{bottom + 20}"'
    head = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    )
    return "\n".join([head, f'<rect {size} fill="white"/>', *shapes, "</svg>\n"])


def _x(ratio):
    least, most = _TICKS[0], _TICKS[-1]
    return round(_LEFT + _WIDTH * math.log(ratio / least) / math.log(most / least))
