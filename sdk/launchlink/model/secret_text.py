"""Where secrets stand in text: those that their surroundings give away, and those already known.

The text may be hostile, so each search takes time in proportion to its length.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from urllib.parse import quote, quote_plus, unquote

from launchlink.model.secret_names import is_secret_name

MASK = "<redacted>"
SWITCHES = frozenset({"", "true", "false", "yes", "no", "on", "off", "none", "null"})

Span = tuple[int, int]

# `name=`, `"name": `, `--name `, and Python's spelling of a command, a pair and a variable.
_LABEL = re.compile(
    r"""(?<![\w-])(?:(?P<flag>--[\w.-]{1,128})(?: +|["'], ?)(?!["']?--)"""
    r"""|(?<=[(\[]["'])(?P<pair>[\w-]+)["'], ?(?=b?["'][^"']{1,512}["'][)\]])"""
    r"""|(?P<name>[\w-]+)(?:\\?["']?(?: ?= ?| ?: ?)|["']?, ?["']?value["']?[:=] ?))"""
)
_QUOTED = r"""b?\\?"(?P<double>(?:[^"\\]|\\(?!"[,}])[\s\S]){1,8192})\\?"|b?'(?P<single>[^']+)'"""
_BARE = r"""(?:[^\s&;,"'})]|,(?!\s|[\w-]{1,64}=))+"""
_SCHEME = r"(?i:bearer|basic|digest|token|api-?key)"
_VALUE = re.compile(rf"""\[?(?:{_QUOTED})|["']?(?P<bare>(?:{_SCHEME} )?{_BARE})""")
# These headers hold several words: any scheme and its credential, or one cookie after another.
_HEADER = re.compile(rf"(?P<bare>(?:[A-Za-z][\w-]* )?{_BARE}(?:; [\w-]+={_BARE})*)")
_NEXT_ITEM = re.compile(rf""", ?(?!["']-|["'][\w-]+["']:)(?:{_QUOTED})""")
_NEXT_WORD = re.compile(rf" +(?!-|[a-z]{{1,8}}(?![\w/-]))(?P<bare>{_BARE})")
_AFTER_SCHEME = re.compile(
    r"\b(?:(?i:bearer|apikey)(?: |%20)(?![a-z]{1,8}(?![\w.~+/=-]*\w)|authentication|authorization)"
    r"|(?:Basic|Token) (?!(?:[A-Z]?[a-z-]+|\d+)\b)(?=\S{6}))([\w.~+/=%-]*[\w=])"
)
_PRIVATE_KEY = re.compile(r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----\s*((?:[^-]|-(?!----))+)")
# The second form is a password with a slash in it, which a port and a path cannot look like.
_URL_USER = re.compile(
    r"""(?<![A-Za-z])([A-Za-z]+)\d*://"""
    r"""([^\s/"'<>]+|[^\s/:"'<>]*:(?!\d+/)[^\s"'<>]{1,256})(?=@)"""
)
_TAKES_TOKEN_AS_USER = ("http", "ws", "grpc", "redis", "nats")
_ACCOUNT = re.compile(r"[a-z][a-z._-]{0,19}\d{0,2}")
# What follows the `@` must look like a server, unlike `image:tag@sha256:...` or `model:v1@main`.
_DSN = re.compile(
    r"""(?<![^\s="',;(\[])(?!mailto:)[\w.-]+:(?!//)([^\s"']{1,256})@"""
    r"""(?=\w{0,8}\(|/|(?!sha\d+:|refs/)[\w-]{1,63}(?:[/:]\w|\.[\w-]{1,63}\.|\.[a-z]))"""
)


def given_away(text: str) -> Iterator[tuple[Span, str]]:
    """Each stretch to hide, with the part of it that is surely a secret, if any is."""
    if text.isidentifier():  # As most keys and values are.
        return
    yield from _labelled(text)
    for pattern in (_AFTER_SCHEME, _PRIVATE_KEY, *([_DSN] if "@" in text else [])):
        yield from ((match.span(1), match[1]) for match in pattern.finditer(text))
    for url in _URL_USER.finditer(text) if "@" in text else ():
        user, _, password = url[2].partition(":")
        if password:
            yield url.span(2), password
        elif url[1].lower().startswith(_TAKES_TOKEN_AS_USER) and not _ACCOUNT.fullmatch(user):
            yield url.span(2), user


def _labelled(text: str) -> Iterator[tuple[Span, str]]:
    position = 0
    while label := _LABEL.search(text, position):
        name, position = label["flag"] or label["pair"] or label["name"], label.end()
        if not is_secret_name(name):
            continue
        header = name.lower().endswith(("authorization", "cookie", "header"))
        value = (header and _HEADER.match(text, position)) or _VALUE.match(text, position)
        several, first = label["flag"] or text.startswith("[", position), position
        while value:
            part = value.lastgroup or 0
            secret, position = value[part], value.end()
            if is_secret(name, secret):
                yield value.span(part), secret if value.start() == first else unless_path(secret)
            following = _NEXT_WORD if part == "bare" else _NEXT_ITEM
            value = following.match(text, position) if several else None


def is_secret(name: str, text: str) -> bool:
    """Whether this text is a secret under this name."""
    small_number = len(text) < 7 and text.replace(".", "").isdigit()
    return is_secret_name(name, of_number=small_number) and text.lower() not in SWITCHES


def unless_path(word: str) -> str:
    """A further word after `--api-key KEY` is another key, or the model that the command serves."""
    return "" if "/" in word else word


def masked(text: str, spans: Iterable[Span]) -> str:
    kept: list[str] = []
    position = 0
    for start, end in sorted(spans):
        if start > position or not kept:
            kept += [text[position:start], MASK]
        position = max(position, end)
    return "".join(kept) + text[position:]


class Known:
    """Secrets, in each spelling in which they may come again."""

    _HEAD = 6  # A shorter one is too likely to be an ordinary value as well.
    _DISTINCTIVE = 8  # A shorter one could be part of any word, so it must stand alone.
    _PIECE = 128  # A longer one is kept in pieces, which bounds the work at each position.
    _FEW = 64  # So few are quicker to look for one by one.

    def __init__(self) -> None:
        self._spellings: set[str] = set()
        self._lengths: dict[str, set[int]] = {}

    def __len__(self) -> int:
        return len(self._spellings)

    def add_with_parts(self, secret: str) -> None:
        """It may recur without its scheme, or be one of several."""
        self.add(secret)
        self.add(re.sub(rf"^{_SCHEME}(?: |%20)", "", secret))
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
                self._lengths.setdefault(piece[: self._HEAD], set()).add(len(piece))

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

    def words(self, text: str) -> Iterator[Span]:
        """Also the shortest ones, where they are a whole word."""
        for pattern in (r"\w+", r"""[^\s"'=:,;()\[\]{}]+"""):
            yield from (w.span() for w in re.finditer(pattern, text) if w[0] in self._spellings)
