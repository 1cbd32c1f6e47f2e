"""Finding secrets again, once they are known."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from urllib.parse import quote, quote_plus, unquote

from launchlink.model.secrets.labels import without_scheme
from launchlink.model.secrets.spans import MASK, Span


class KnownSecrets:
    """Secrets, in each spelling in which they may come again."""

    _HEAD = 6  # A shorter one is too likely to be an ordinary value as well.
    _DISTINCTIVE = 8  # A shorter one could be part of any word, so it must stand alone.
    _PIECE = 128  # A longer one is kept in pieces, which bounds the work at each position.
    _FEW = 64  # So few are quicker to look for one by one.

    def __init__(self) -> None:
        self._spellings: set[str] = set()
        self._lengths: dict[str, list[int]] = {}  # By head, the longest first.

    def __len__(self) -> int:
        return len(self._spellings)

    def add_with_parts(self, secret: str) -> None:
        """It may recur without its scheme, or be one of several."""
        self.add(secret)
        self.add(without_scheme(secret))
        for part in re.split(r"[\s,]+", secret):
            if len(part) >= self._DISTINCTIVE and re.search(r"\d", part):
                self.add(part)

    def add(self, secret: str) -> None:
        if not secret or secret in self._spellings or MASK in secret:
            return
        raw = secret.encode(errors="surrogateescape")
        encoded = {quote(raw), quote(raw, safe=""), quote_plus(raw)}
        encoded |= {re.sub("%..", lambda code: code[0].lower(), text) for text in encoded}
        escaped = {repr(secret)[1:-1], repr(raw)[2:-1], json.dumps(secret)[1:-1]}
        for text in {secret, unquote(secret), *encoded, *escaped}:
            last = max(len(text) - self._PIECE, 0)
            for start in (*range(0, last, self._PIECE), last):
                piece = text[start : start + self._PIECE]
                self._spellings.add(piece)
                lengths = self._lengths.setdefault(piece[: self._HEAD], [])
                if len(piece) not in lengths:
                    lengths[:] = sorted([*lengths, len(piece)], reverse=True)

    def spans(self, text: str) -> Iterator[Span]:
        if len(self._lengths) < self._FEW and not any(head in text for head in self._lengths):
            return
        for start in range(len(text) - self._HEAD + 1):
            for length in self._lengths.get(text[start : start + self._HEAD], ()):
                end = start + length
                if end <= len(text) and text[start:end] in self._spellings:
                    joined = text[start - 1 : start].isalnum() or text[end : end + 1].isalnum()
                    if length >= self._DISTINCTIVE or not joined:
                        yield start, end
                        break

    def words(self, text: str) -> Iterator[Span]:
        """Also the shortest ones, where they are a whole word."""
        for pattern in (r"\w+", r"""[^\s"'=:,;()\[\]{}]+"""):
            yield from (w.span() for w in re.finditer(pattern, text) if w[0] in self._spellings)
