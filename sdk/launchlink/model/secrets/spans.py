"""Stretches of a text, and the text without them."""

from __future__ import annotations

from collections.abc import Iterable

MASK = "<redacted>"

Span = tuple[int, int]
Find = tuple[Span, str]
"""A stretch to hide, and the part of it that is surely a secret. That part may be empty."""


def masked(text: str, spans: Iterable[Span]) -> str:
    kept: list[str] = []
    position = 0
    for start, end in sorted(spans):
        if start > position or not kept:
            kept += [text[position:start], MASK]
        position = max(position, end)
    return "".join(kept) + text[position:]
