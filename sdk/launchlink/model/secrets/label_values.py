"""How far the value after a secret's label reaches: a word, a string, brackets or a YAML block."""

from __future__ import annotations

from launchlink.model.secrets.guesses import is_secret, surely, unless_argument, unless_words
from launchlink.model.secrets.names import doubtful_word
from launchlink.model.secrets.patterns import pattern
from launchlink.model.secrets.spans import Find

SPACE = r"(?:\s|\\[\nnrt])"  # Also as a repr or a continued line spells it.
SCHEME = r"(?i:bearer|basic|digest|token|api-?key)"

_QUOTED = (
    r"""[bfru]{0,2}(?:(?:"{3}|'{3})(?P<triple>(?:(?!"{3}|'{3})[\s\S])+)"""
    r"""|\\?"(?P<double>(?:[^"\\]|\\(?!"[,}])[\s\S]){1,8192})\\?"|'(?P<single>[^']+)')"""
)
_BARE = r"""(?:[^\s&;,"'})]|,(?!\s|[\w-]{1,64}=))+"""
_VALUE = pattern(rf"""{_QUOTED}|["']?(?P<bare>(?:{SCHEME}{SPACE}+)?{_BARE})""")
# These headers hold several words: any scheme and its credential, or one cookie after another.
_HEADER = pattern(rf"(?P<bare>(?:[A-Za-z][\w-]*(?:[ \t]|\\t)+)?{_BARE}(?:; [\w-]+={_BARE})*)")
_NEXT_ITEM = pattern(rf""",\s*(?!["']-|["'][\w-]+["']:)(?:{_QUOTED})""")
_NEXT_WORD = pattern(rf"""(?:[ \t]+|', ')(?!-|[a-z]{{1,8}}(?![\w/-]))(?P<bare>{_BARE})""")

_OPENING = pattern(r"[\w.]*[(\[{]")
_INSIDE = pattern(
    rf"""(?P<open>[(\[{{])|(?P<close>[)\]}}][^\s&;,"'()\[\]{{}}]*)|''|""|{_QUOTED}"""
    r"""|(?P<bare>[^\s,:="'()\[\]{}\\]+)"""
)

_BLANK_LINES = r"(?:(?:[ \t\r]|\\r)*(?P=end))*"
_LINE = r"(?:(?!(?P=end))[\s\S])*"
_TO_NEXT_LINE = rf"(?:[ \t]+#[^\n\\]{{0,128}})?(?:[ \t\r]|\\r)*(?P<end>\n|\\n){_BLANK_LINES}"
# A block has all the lines that are indented at least as far as its first.
_LINES = rf"(?P<indent>[ \t]+|- )(?P<lines>{_LINE}(?:(?P=end){_BLANK_LINES}(?P=indent){_LINE})*)"
_TEXT_BLOCK = pattern(_TO_NEXT_LINE + _LINES)
_LIST_OR_MAP = pattern(rf"{_TO_NEXT_LINE}(?=[ \t]*(?:- |[\w.-]{{1,128}}:{SPACE})){_LINES}")
_IN_BLOCK = pattern(r"""\\[rn]|((?:[^\s,"'\\]|\\(?![rn]))+)""")


def plain(text: str, name: str, start: int, *, in_prose: bool) -> tuple[int, list[Find]]:
    """Where a word or a string ends, and what to hide of it. A flag may take several."""
    end, finds = 0, []
    is_header = name.lower().endswith(("authorization", "cookie", "header"))
    value = (is_header and _HEADER.match(text, start)) or _VALUE.match(text, start)
    while value:
        part = value.lastgroup or 0
        secret, end = value[part], value.end()
        if in_prose and doubtful_word(name) and not unless_words(secret):
            break  # As in "unknown key 'size'".
        if is_secret(name, secret):
            sure = surely(name, secret) if value.start() == start else unless_argument(secret)
            finds.append((value.span(part), sure))
        following = _NEXT_WORD if part == "bare" else _NEXT_ITEM
        value = following.match(text, end) if name.startswith("--") else None
    return end, finds


def opens_brackets(text: str, start: int) -> bool:
    return bool(_OPENING.match(text, start))


def bracketed(text: str, name: str, start: int) -> tuple[int, list[Find]]:
    """Where the brackets close, or else the text ends, and what to hide of them."""
    end, depth, in_map = len(text), 0, False
    parts: list[Find] = []
    for token in _INSIDE.finditer(text, start):
        kind = token.lastgroup
        if kind in ("open", "close"):
            depth += 1 if kind == "open" else -1
            in_map |= token[0] == "{"
            if not depth:
                end = token.end()
                break
        elif kind:
            sure = unless_words(token[kind]) if in_map or kind == "bare" else token[kind]
            parts.append((token.span(kind), sure))
    if not (parts and is_secret(name, whole := text[start:end])):
        return end, []
    return end, [((start, end), "" if " " in whole else whole), *parts]


def indented(text: str, name: str, start: int, *, literal: bool) -> tuple[int, list[Find]]:
    """Where a YAML block ends, and what to hide of it. It ends at 0 if there is none."""
    if not (block := (_TEXT_BLOCK if literal else _LIST_OR_MAP).match(text, start)):
        return 0, []
    words = (word for word in _IN_BLOCK.finditer(text, *block.span("lines")) if word[1])
    finds = [(word.span(), word[0]) for word in words if unless_words(word[0])]
    if literal:
        finds.append((block.span("lines"), surely(name, block["lines"].strip())))
    elif not doubtful_word(name):  # Under "missing keys:", the words stay.
        finds.append((block.span("lines"), ""))
    return block.end(), finds
