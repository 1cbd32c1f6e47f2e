"""Where secrets stand in text: those that their surroundings give away, and those already known.

The text may be hostile, so each search takes time in proportion to its length.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from urllib.parse import quote, quote_plus, unquote

from launchlink.model.secret_names import doubtful_word, is_secret_name

MASK = "<redacted>"
SWITCHES = frozenset({"", "true", "false", "yes", "no", "on", "off", "none", "null"})

Span = tuple[int, int]

_SPACE = r"(?:\s|\\[\nnrt])"  # Also as a repr or a continued line spells it.
_IS = rf"""\\?["']?\s*{_SPACE}{{0,8}}(?:=>|[=:]){_SPACE}*"""
# `--name `, Python's spelling of a pair, a variable whose name comes last or first, `name=`,
# `"name": `, and a sentence's `name '`. The one group that matches is the name.
_LABEL = re.compile(
    rf"""(?<![\w-])(?:(?P<flag>--[\w.-]{{1,128}})(?:{_SPACE}+|["'],\s*)(?![\s=]|["']?--)"""
    r"""|(?:(?<=[(\[]["'])|(?<=[(\[]b["']))(?P<pair>[\w-]+)["'],\s*"""
    r"""(?=b?["'][^"']{1,512}["'][)\]])"""
    rf"""|(?i:value){_IS}(?=b?(?:'[^']*'|"[^"]*"),\s*["']?(?i:name|key){_IS}["'](?P<last>[\w-]+))"""
    rf"""|(?P<name>[\w-]+)(?:{_IS}|["']?,\s*["']?(?i:value){_IS})"""
    r"""|(?P<prose>[\w-]+)\s+(?=b?["']))"""
)
_QUOTED = r"""b?\\?"(?P<double>(?:[^"\\]|\\(?!"[,}])[\s\S]){1,8192})\\?"|b?'(?P<single>[^']+)'"""
_BARE = r"""(?:[^\s&;,"'})]|,(?!\s|[\w-]{1,64}=))+"""
_SCHEME = r"(?i:bearer|basic|digest|token|api-?key)"
_VALUE = re.compile(rf"""{_QUOTED}|["']?(?P<bare>(?:{_SCHEME}{_SPACE}+)?{_BARE})""")
# These headers hold several words: any scheme and its credential, or one cookie after another.
_HEADER = re.compile(rf"(?P<bare>(?:[A-Za-z][\w-]*(?:[ \t]|\\t)+)?{_BARE}(?:; [\w-]+={_BARE})*)")
_WRAPPER = re.compile(r"[\w.]*[(\[{]")
_INSIDE = re.compile(
    rf"""(?P<open>[(\[{{])|(?P<close>[)\]}}][^\s&;,"'()\[\]{{}}]*)|''|""|{_QUOTED}"""
    r"""|(?P<bare>[^\s,:="'()\[\]{}\\]+)"""
)
_NEXT_ITEM = re.compile(rf""",\s*(?!["']-|["'][\w-]+["']:)(?:{_QUOTED})""")
_NEXT_WORD = re.compile(rf"""(?:[ \t]+|', ')(?!-|[a-z]{{1,8}}(?![\w/-]))(?P<bare>{_BARE})""")
_AFTER_SCHEME = re.compile(
    rf"\b(?:(?i:bearer|apikey)(?:{_SPACE}|%20)+"
    r"(?![a-z]{1,8}(?![\w.~+/=-]*\w)|authentication|authorization|%20)"
    r"|(?:Basic|Token)[ \t]+(?!(?:[A-Z]?[a-z-]+|\d+)\b)(?=\S{6}))([\w.~+/=%-]*[\w=])"
)
_PRIVATE_KEY = re.compile(r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----\s*((?:[^-]|-(?!----))+)")
# The second form is a password with a slash in it, which a port and a path cannot look like.
_URL_USER = re.compile(
    r"""(?<![A-Za-z])([A-Za-z]+)\d*://"""
    r"""([^\s/"'<>]+|[^\s/:"'<>]*:(?!\d+/)[^\s"'<>]{1,256})(?=@)"""
)
_TAKES_TOKEN_AS_USER = ("http", "ws", "grpc", "redis", "nats")
_ACCOUNT = re.compile(r"[a-z][a-z._-]{0,19}\d{0,2}")
_LOGIN = re.compile(
    r"""(?<![^\s="',;(\[])(?!mailto:)[\w.-]+:(?!//)([^\s"']{1,256})@(?!sha\d+:|refs/)"""
)
# Unlike `model:v1@main`, this has what looks like a server after the `@`.
_DSN = re.compile(_LOGIN.pattern + r"(?=\w{0,8}\(|/|[\w-]{1,63}(?:[/:]\w|\.[\w-]{1,63}\.|\.[a-z]))")
# A piece of a name that a person chose, such as `8x7B`, `llama3`, `DeepSeek` or `ChatGLM3`.
_WORD = re.compile(
    r"\w{0,5}|[A-Za-z][a-z]{1,14}(?:[A-Z][a-z]{1,14}){0,2}[A-Z]{0,3}\d{0,2}|[A-Z]{1,10}"
)
_OF_VOCABULARY = re.compile(r"<[^<>]+>|\[/?[A-Z_]+\]|\d{1,6}")


def given_away(text: str) -> Iterator[tuple[Span, str]]:
    """Each stretch to hide, with the part of it that is surely a secret, if any is."""
    if text.isidentifier():  # As most keys and values are.
        return
    yield from _labelled(text)
    for pattern in (_AFTER_SCHEME, _PRIVATE_KEY, *([_DSN] if "@" in text else [])):
        yield from ((match.span(1), match[1]) for match in pattern.finditer(text))
    for login in _LOGIN.finditer(text) if "@" in text else ():
        if unless_words(login[1]):
            yield login.span(1), login[1]
    for url in _URL_USER.finditer(text) if "@" in text else ():
        user, _, password = url[2].partition(":")
        if password:
            yield url.span(2), password
        elif url[1].lower().startswith(_TAKES_TOKEN_AS_USER) and not _ACCOUNT.fullmatch(user):
            yield url.span(2), user


def _labelled(text: str) -> Iterator[tuple[Span, str]]:
    position = closed = 0  # How far plain values, and those in brackets, have been read.
    for label in _LABEL.finditer(text):
        name, first = label[label.lastgroup or 0], label.end()
        if first < position or not is_secret_name(name):
            continue
        if _WRAPPER.match(text, first):
            if first >= closed:
                closed, parts = _bracketed(text, first)
                if is_secret(name, whole := text[first:closed]) and parts:
                    yield (first, closed), "" if " " in whole else whole
                    yield from parts
            continue
        header = name.lower().endswith(("authorization", "cookie", "header"))
        value = (header and _HEADER.match(text, first)) or _VALUE.match(text, first)
        while value:
            part = value.lastgroup or 0
            secret, position = value[part], value.end()
            if label["prose"] and doubtful_word(name) and not unless_words(secret):
                break  # As in "unknown key 'size'".
            if is_secret(name, secret):
                sure = surely(name, secret) if value.start() == first else unless_argument(secret)
                yield value.span(part), sure
            following = _NEXT_WORD if part == "bare" else _NEXT_ITEM
            value = following.match(text, position) if name.startswith("--") else None


def _bracketed(text: str, start: int) -> tuple[int, list[tuple[Span, str]]]:
    """Where the brackets close, or else the text ends, and what stands in them."""
    depth, in_map = 0, False
    parts: list[tuple[Span, str]] = []
    for token in _INSIDE.finditer(text, start):
        kind = token.lastgroup
        if kind in ("open", "close"):
            depth += 1 if kind == "open" else -1
            in_map |= token[0] == "{"
            if not depth:
                return token.end(), parts
        elif kind:
            sure = unless_words(token[kind]) if in_map or kind == "bare" else token[kind]
            parts.append((token.span(kind), sure))
    return len(text), parts


def is_secret(name: str, text: str) -> bool:
    """Whether this text is a secret under this name."""
    small_number = len(text) < 7 and text.replace(".", "").isdigit()
    if not is_secret_name(name, of_number=small_number) or text.lower() in SWITCHES:
        return False
    return not (_OF_VOCABULARY.fullmatch(text) and doubtful_word(name) == "token")


def surely(name: str, secret: str) -> str:
    """A name that only ends in "key", such as `MODEL_KEY`, often holds no secret."""
    return unless_words(secret) if doubtful_word(name) in ("key", "keys") else secret


def unless_words(text: str) -> str:
    """Where a secret is only likely, what reads as a name, a path or an address is not one."""
    return "" if all(map(_WORD.fullmatch, re.split(r"[\s_./:@-]", text))) else text


def unless_argument(word: str) -> str:
    """A further word after `--api-key KEY` is another key, or the model that the command serves."""
    return "" if "/" in word else unless_words(word)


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
        self.add(re.sub(rf"^{_SCHEME}(?:{_SPACE}|%20)+", "", secret))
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
