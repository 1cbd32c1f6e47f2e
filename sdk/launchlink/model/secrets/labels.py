"""Secrets that a label gives away: a name, a scheme such as `Bearer`, or a key's first line."""

from __future__ import annotations

import re
from collections.abc import Iterator

from launchlink.model.secrets.guesses import is_secret, surely, unless_argument, unless_words
from launchlink.model.secrets.names import doubtful_word, is_secret_name
from launchlink.model.secrets.spans import Find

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


def after_labels(text: str) -> Iterator[Find]:
    yield from _after_names(text)
    for pattern in (_AFTER_SCHEME, _PRIVATE_KEY):
        yield from ((match.span(1), match[1]) for match in pattern.finditer(text))


def without_scheme(secret: str) -> str:
    return re.sub(rf"^{_SCHEME}(?:{_SPACE}|%20)+", "", secret)


def _after_names(text: str) -> Iterator[Find]:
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


def _bracketed(text: str, start: int) -> tuple[int, list[Find]]:
    """Where the brackets close, or else the text ends, and what stands in them."""
    depth, in_map = 0, False
    parts: list[Find] = []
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
