"""Reads a file of JSON one document at a time, since parsed JSON can take 30 times its text."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

from launchlink.model.errors import InvalidInput

_SPACE = re.compile(r"\s*")


def documents(text: str, limit: int) -> Iterator[Any]:
    """Each value at the top, or each item of an array there. One has at most `limit` characters."""
    reader = _Reader(text, limit)
    while not reader.at_end():
        if not reader.take("["):
            yield reader.value()
        elif not reader.take("]"):
            yield reader.value()
            while not reader.take("]"):
                if not reader.take(","):
                    raise json.JSONDecodeError("Expecting ',' delimiter", text, reader.position)
                yield reader.value()


class _Reader:
    def __init__(self, text: str, limit: int) -> None:
        self.position = 0
        self._text = text
        self._limit = limit
        # The decoder sees only this part of the text, which bounds what it can allocate.
        self._window, self._start = text[: 2 * limit], 0

    def at_end(self) -> bool:
        space = _SPACE.match(self._text, self.position)
        self.position = space.end() if space else self.position
        return self.position == len(self._text)

    def take(self, mark: str) -> bool:
        found = not self.at_end() and self._text[self.position] == mark
        self.position += found
        return found

    def value(self) -> Any:
        self.at_end()
        begin = self.position
        if begin > self._start + self._limit:
            self._window, self._start = self._text[begin : begin + 2 * self._limit], begin
        try:
            value, end = json.JSONDecoder().raw_decode(self._window, begin - self._start)
        except json.JSONDecodeError as error:
            cut = self._start + len(self._window) < len(self._text)
            # The error for a string that the window cuts points at its beginning.
            end = len(self._window) if cut and "Unterminated" in error.msg else error.pos
            self._check_size(self._start + end - begin)
            raise json.JSONDecodeError(error.msg, self._text, self._start + error.pos) from None
        self.position = self._start + end
        self._check_size(self.position - begin)
        return value

    def _check_size(self, size: int) -> None:
        if size >= self._limit:
            raise InvalidInput(f"one view has at most {self._limit >> 20} MiB")
