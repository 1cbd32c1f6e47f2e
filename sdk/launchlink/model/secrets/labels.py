"""Secrets that a label gives away: a name, a scheme such as `Bearer`, or a key's first line."""

from __future__ import annotations

import re
from collections.abc import Iterator

from launchlink.model.secrets import label_values
from launchlink.model.secrets.guesses import reads_as_tag
from launchlink.model.secrets.label_values import SCHEME, SPACE
from launchlink.model.secrets.names import doubtful_word, is_secret_name
from launchlink.model.secrets.patterns import pattern
from launchlink.model.secrets.spans import Find

_CLOSING = r"""(?:\\?["'`]\]?|\](?==))?"""  # As in `"name":`, `env["name"] =` and `form[name]=`.
_TYPE = r": ?(?:Optional\[|Final\[)?(?:str|bytes|SecretStr|Final)\]?(?: ?\| ?None)? ?="
_IS = rf"""{_CLOSING}\s*{SPACE}{{0,8}}(?:=>|:=|{_TYPE}|=(?!=[\s"'])|:)"""
_THEN_VALUE = r"""["']?(?:,|\r?\n|\\n)\s*["']?(?i:value)"""
# What YAML may have between a colon and its value: an anchor or a tag, and `|` or `>`.
_YAML = (
    r"(?P<yaml>(?<=:)(?:[ \t]+(?:&[\w-]{1,32}|!!str|!!binary|!vault)(?=\s)){0,2}"
    r"(?P<literal>[ \t]+[|>][+\d-]{0,2}(?=\s|\\[rn]))?)?"
)
_LABEL = pattern(
    r"(?<![\w-])(?:"
    # --name secret
    rf"""(?P<flag>--[\w.-]{{1,128}})(?:{SPACE}+|["'],\s*)(?![\s=]|["']?--)"""
    # ("name", "secret")
    r"""|(?:(?<=[(\[]["'])|(?<=[(\[]b["']))(?P<pair>[\w-]+)["'],\s*"""
    r"""(?=b?["'][^"']{1,512}["'][)\]])"""
    # value: "secret", name: "name"
    rf"""|(?i:value){_IS}{SPACE}*(?=b?(?:'[^']*'|"[^"]*"),\s*["']?(?i:name|key){_IS}{SPACE}*"""
    r"""["'](?P<last>[\w-]+))"""
    # name=secret, or name: "name", value: secret
    rf"|(?P<name>[\w-]+)(?:{_THEN_VALUE})?{_IS}{_YAML}"
    # invalid name 'secret', or name == secret
    rf"""|(?P<prose>[\w-]+)(?:\s+(?=b?["'])|{_CLOSING}\s*[=!]=)"""
    rf")(?=(?P<gap>{SPACE}*))"
)

_IN_PATH = pattern(r"/[\w.=+-]*$")
_TAG_ENDS = r"""(?![^\s&;,"')\]}])"""
_TAG_IN_PATH = pattern(rf"\d[\w.=+-]{{0,64}}(?=/)|[\w.=+/-]{{1,256}}{_TAG_ENDS}")
_NUMBERED_FOLDER = pattern(r"\d{1,6}(?:\.\d{1,6})?(?:/|$)")
_COUNT = pattern(rf"\d{{1,3}}(?:(?:[/\\]|[-_.][a-z])[\w.=/\\-]{{0,256}})?{_TAG_ENDS}")

_AFTER_SCHEME = pattern(
    rf"\b(?:(?i:bearer|apikey)(?:{SPACE}|%20)+"
    r"(?![a-z]{1,8}(?![\w.~+/=-]*\w)|authentication|authorization|%20)"
    r"|(?:Basic|Token)[ \t]+(?!(?:[A-Z]?[a-z-]+|\d+)\b)(?=\S{6}))([\w.~+/=%-]*[\w=])"
)
_PRIVATE_KEY = pattern(
    r"---- ?BEGIN [\w ]{0,32}(?i:private|secret|static) (?i:key)[\w ]{0,8}-{4,5}\s*"
    r"((?:[^-]|-(?!---))+)"
)


def after_labels(text: str) -> Iterator[Find]:
    yield from _after_names(text)
    for marker in (_AFTER_SCHEME, _PRIVATE_KEY):
        yield from ((match.span(1), match[1]) for match in marker.finditer(text))


def without_scheme(secret: str) -> str:
    return re.sub(rf"^{SCHEME}(?:{SPACE}|%20)+", "", secret)


def _after_names(text: str) -> Iterator[Find]:
    # How far values of each form have been read. None is read twice, yet a label inside brackets or
    # a block still counts, since its own value may reach further.
    plain_end = brackets_end = block_end = 0
    for label in _LABEL.finditer(text):
        name = _name_in(label)
        if label.end() < plain_end or not is_secret_name(name):
            continue
        start = label.end("gap")
        if label["yaml"] is not None and start >= block_end:
            literal = bool(label["literal"])
            block_end, finds = label_values.indented(text, name, label.end(), literal=literal)
            if block_end:
                yield from finds
                continue
        if label_values.opens_brackets(text, start):
            if start >= brackets_end:
                brackets_end, finds = label_values.bracketed(text, name, start)
                yield from finds
        elif not _is_tag(label, name, start):
            plain_end, finds = label_values.plain(text, name, start, in_prose=bool(label["prose"]))
            yield from finds


def _name_in(label: re.Match[str]) -> str:
    name: str = next(filter(None, label.group("flag", "pair", "last", "name", "prose")))
    after_backslash = label.string[label.start() - 1 : label.start()] == "\\"
    if after_backslash and name[0] in "nrt" and not is_secret_name(name):
        return name[1:]  # That letter belongs to a repr's line break or tab.
    return name


def _is_tag(label: re.Match[str], name: str, start: int) -> bool:
    """Whether a doubtful name only counts or names something, as in `pass=3` or `/key=main/`."""
    if not label["name"] or name.startswith("--") or not doubtful_word(name):
        return False
    text = label.string
    in_path = text[start - 1] == "=" and _IN_PATH.search(text, max(start - 256, 0), start)
    if doubtful_word(name) not in ("pass", "key", "keys"):  # Such as `token` or `pwd`.
        return bool(in_path and _NUMBERED_FOLDER.match(text, start))
    value = (_TAG_IN_PATH if in_path else _COUNT).match(text, start)
    return bool(value and reads_as_tag(value[0]))
