"""Names of engines, sources and fields, and the words of a command."""

import re
from collections.abc import Mapping, Sequence
from itertools import accumulate

from launchlink.model.errors import InvalidInput

MAX_NAME = 512
MAX_WORD = 128

_SEGMENT = re.compile(r"\w[\w.-]*", re.ASCII)
_FIELD = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_SPELLING = 'letters, digits, "_", "." and "-", not starting with "." or "-"'


def check_name(name: str) -> str:
    if not isinstance(name, str):
        raise InvalidInput(f"a name is text, not {type(name).__name__}")
    if len(name) > MAX_NAME:
        raise InvalidInput(f"a name has at most {MAX_NAME} characters, not {len(name)}")
    if not all(map(_SEGMENT.fullmatch, name.split("/"))):
        raise InvalidInput(f'bad name {name!r}: use "/"-separated segments of {_SPELLING}')
    return name


def check_prefix(name: str) -> str:
    """Like a name, but the empty one stands for every engine."""
    return name if name == "" else check_name(name)


def check_word(what: str, word: str) -> str:
    if not isinstance(word, str) or len(word) > MAX_WORD or not _SEGMENT.fullmatch(word):
        raise InvalidInput(f"bad {what} {repr(word)[:MAX_WORD]}: use 1 to {MAX_WORD} {_SPELLING}")
    return word


def check_command(command: Sequence[object]) -> None:
    if isinstance(command, str | bytes) or not command:
        raise InvalidInput("a command is a list of words, such as ['python', 'engine.py']")


def respelled(spelling: str) -> str:
    """`--page-size`, `page-size` and `page_size` are one field."""
    return spelling.removeprefix("--").replace("-", "_")


def field_name(spelling: str) -> str:
    field = respelled(spelling)
    if len(field) > MAX_WORD or not _FIELD.fullmatch(field):
        raise InvalidInput(f"bad field name {spelling[:MAX_WORD]!r}")
    return field


def covers(prefix: str, name: str) -> bool:
    return not prefix or name == prefix or name.startswith(prefix + "/")


def lineage(name: str) -> list[str]:
    """The names that cover this one, broadest first and itself last."""
    return list(accumulate(name.split("/"), "{}/{}".format))


def fill(template: str, environment: Mapping[str, str]) -> str:
    """The name with each `{VARIABLE}` replaced from the environment."""

    def value(match: re.Match[str]) -> str:
        if not environment.get(match[1]):
            raise InvalidInput(
                f"the name {template!r} needs the variable {match[1]}, which is unset"
            )
        return environment[match[1]]

    return check_name(re.sub(r"\{(\w+)\}", value, template))
