"""JSON as `json.dumps` writes it, but with room for parts that were written earlier."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

Margin = str | None
"""The indentation of the line on which something begins. With None, all is on one line."""

_encode = json.JSONEncoder(allow_nan=False).encode
_quote = json.encoder.encode_basestring_ascii
# These run no Python code, and are a tenth of the cost of `_encode`.
_SCALARS: dict[type, Callable[[Any], str]] = {
    str: _quote,
    int: repr,
    **dict.fromkeys([bool, type(None)], {True: "true", False: "false", None: "null"}.__getitem__),
}


@dataclass(slots=True)
class Written:
    """An object or an array, by the texts of its members."""

    brackets: str
    members: Sequence[str]


def inside(margin: Margin) -> Margin:
    return None if margin is None else f"{margin}  "


def json_text(item: Any, margin: Margin) -> str:
    """Keys must be text."""
    inner = inside(margin)
    if isinstance(item, dict):
        members = [
            f"{_quote(key)}: {w(v) if (w := _SCALARS.get(type(v))) else json_text(v, inner)}"
            for key, v in item.items()
        ]
        return _enclosed("{}", members, margin)
    if isinstance(item, (list, tuple)):
        return _enclosed("[]", [json_text(each, inner) for each in item], margin)
    if isinstance(item, Written):
        return _enclosed(item.brackets, item.members, margin)
    return _SCALARS.get(type(item), _encode)(item)


def member(key: str, item: Any, margin: Margin) -> str:
    return f"{_quote(key)}: {json_text(item, margin)}"


def _enclosed(brackets: str, members: Sequence[str], margin: Margin) -> str:
    if not members:
        return brackets
    if margin is None:
        return f"{brackets[0]}{', '.join(members)}{brackets[1]}"
    between = f",\n{margin}  "
    return f"{brackets[0]}\n{margin}  {between.join(members)}\n{margin}{brackets[1]}"
