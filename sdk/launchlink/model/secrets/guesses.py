"""Whether a text is a secret, judged by how it reads and by the name that it goes under."""

from __future__ import annotations

import re

from launchlink.model.secrets.names import doubtful_word, is_secret_name
from launchlink.model.secrets.patterns import pattern

SWITCHES = frozenset({"", "true", "false", "yes", "no", "on", "off", "none", "null"})

# A piece of a name that a person chose, such as `8x7B`, `llama3`, `DeepSeek` or `ChatGLM3`.
_WORD = pattern(
    r"\w{0,5}|[A-Za-z][a-z]{1,14}(?:[A-Z][a-z]{1,14}){0,2}[A-Z]{0,3}\d{0,2}|[A-Z]{1,10}"
)
_OF_VOCABULARY = pattern(r"<[^<>]+>|\[/?[A-Z_]+\]|\d{1,6}")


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


def reads_as_tag(text: str) -> bool:
    """Whether it has only words and counts, as the name of a checkpoint does."""
    return not unless_words(re.sub(r"[=\\]|(?<![^\W_])\d{6,9}(?![^\W_])", " ", text))


def unless_argument(word: str) -> str:
    """A further word after `--api-key KEY` is another key, or the model that the command serves."""
    return "" if "/" in word else unless_words(word)
