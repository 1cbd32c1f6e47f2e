"""JSON as `json.dumps` writes it, but with room for parts that were written earlier."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

Margin = str | None
"""The indentation of the line on which something begins. With None, all is on one line."""

_encode = json.JSONEncoder(allow_nan=False).encode
_quote = json.encoder.encode_basestring_ascii


@dataclass(slots=True)
class Written:
    """An object or an array, by the texts of its members."""

    brackets: str
    members: Sequence[str]


def inside(margin: Margin) -> Margin:
    return None if margin is None else f"{margin}  "


def json_text(item: Any, margin: Margin) -> str:
    """Keys must be text."""
    if item is None:
        return "null"
    if isinstance(item, str):
        return _quote(item)
    if isinstance(item, bool):
        return "true" if item else "false"
    if isinstance(item, int):
        return int.__repr__(item)
    inner = inside(margin)
    if isinstance(item, dict):
        return _enclosed("{}", [member(key, each, inner) for key, each in item.items()], margin)
    if isinstance(item, list | tuple):
        return _enclosed("[]", [json_text(each, inner) for each in item], margin)
    if isinstance(item, Written):
        return _enclosed(item.brackets, item.members, margin)
    return _encode(item)


def member(key: str, item: Any, margin: Margin) -> str:
    return f"{_quote(key)}: {json_text(item, margin)}"


def _enclosed(brackets: str, members: Sequence[str], margin: Margin) -> str:
    if not members:
        return brackets
    if margin is None:
        return f"{brackets[0]}{', '.join(members)}{brackets[1]}"
    between = f",\n{margin}  "
    return f"{brackets[0]}\n{margin}  {between.join(members)}\n{margin}{brackets[1]}"
