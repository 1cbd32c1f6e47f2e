"""JSON as the commands print it: one document, an array of them, or one on each line."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

from launchlink.model.errors import InvalidInput

# Parsed, each takes up to 200 bytes, so a limit on the file's size alone would not bound memory.
_MAX_CONTAINERS = 5_000_000
_TEXT = re.compile(r"\S")


def documents(content: bytes) -> Iterator[Any]:
    """Each value at the top, or each item of an array there."""
    if content.count(b"[") + content.count(b"{") > _MAX_CONTAINERS:
        raise InvalidInput(f"a file has at most {_MAX_CONTAINERS} lists and objects")
    text, end = content.decode(json.detect_encoding(content)), 0
    while start := _TEXT.search(text, end):
        value, end = json.JSONDecoder().raw_decode(text, start.start())
        yield from value if isinstance(value, list) else [value]
