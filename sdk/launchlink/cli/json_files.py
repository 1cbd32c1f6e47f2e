"""JSON as the commands print it: one document, an array of them, or one on each line.

A saved fleet may take a gigabyte, and five times that once parsed. So it is read a piece at a time.
"""

from __future__ import annotations

import codecs
import json
import re
from collections.abc import Iterator
from typing import IO, Any

from launchlink.model.errors import InvalidInput

MAX_FILE = 2 << 30
_MAX_DOCUMENT = 64 << 20
# Parsed, each takes up to 200 bytes, so a limit on the file's size alone would not bound memory.
_MAX_CONTAINERS = 5_000_000
_PIECE = 1 << 20
_TEXT = re.compile(r"\S")
_parse = json.JSONDecoder().raw_decode


def documents(file: IO[bytes]) -> Iterator[Any]:
    """Each value at the top, or each item of an array there."""
    text = _Text(file)
    try:
        while text.peek():
            if text.take("["):
                yield from _items(text)
            else:
                yield text.value()
    except json.JSONDecodeError as error:
        error.lineno += text.lines_passed
        raise


def _items(text: _Text) -> Iterator[Any]:
    if text.take("]"):
        return
    yield text.value()
    while text.take(","):
        yield text.value()
    if not text.take("]"):
        raise text.error("Expecting ',' delimiter")


class _Text:
    """The part of a file that has been read, and not yet parsed."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._text, self._at = file, "", 0
        self._size = self._containers = self.lines_passed = 0
        self._decoder: codecs.IncrementalDecoder | None = None

    def peek(self) -> str:
        """The next character that is not a space. It is empty at the end."""
        while not (found := _TEXT.search(self._text, self._at)):
            self._at = len(self._text)
            if not self._read(_PIECE):
                return ""
        self._at = found.start()
        return found[0]

    def take(self, character: str) -> bool:
        if taken := self.peek() == character:
            self._at += 1
        return taken

    def value(self) -> Any:
        self.peek()
        if len(self._text) - self._at < _PIECE // 4:  # Else half a number might pass for one.
            self._read(_PIECE)
        while True:
            try:
                value, self._at = _parse(self._text, self._at)
                return value
            except json.JSONDecodeError:  # The rest of it may be still to come.
                held = len(self._text) - self._at
                if held >= _MAX_DOCUMENT or not self._read(max(_PIECE, 3 * held)):
                    raise

    def error(self, message: str) -> json.JSONDecodeError:
        return json.JSONDecodeError(message, self._text, self._at)

    def _read(self, size: int) -> bool:
        piece = self._file.read(size)
        self._size += len(piece)
        self._containers += piece.count(b"[") + piece.count(b"{")
        if self._size > MAX_FILE:
            raise InvalidInput(f"a file has at most {MAX_FILE >> 30} GiB")
        if self._containers > _MAX_CONTAINERS:
            raise InvalidInput(f"a file has at most {_MAX_CONTAINERS} lists and objects")
        self._decoder = self._decoder or codecs.getincrementaldecoder(json.detect_encoding(piece))()
        more = self._decoder.decode(piece, final=not piece)
        if piece:
            self.lines_passed += self._text.count("\n", 0, self._at)
            self._text, self._at = self._text[self._at :] + more, 0
        return bool(piece)
