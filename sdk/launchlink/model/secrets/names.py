"""Whether a name, judged by all of its words, is that of a secret."""

from __future__ import annotations

import functools
import re

from launchlink.model.secrets.patterns import pattern

_ISSUER = r"\b(?:hf|huggingface|gh|github|gitlab)"
# These mean a secret wherever they stand, unless a later word says what of it is meant.
_STRONG = pattern(
    r"(?:passw(?:or)?ds?|passphrase|secrets?|credentials?|authorization|\bconnection string"
    r"|(?:api|access|secret|private|signing|encryption|license) ?keys?"
    rf"|(?:api|access|auth|bearer|refresh|{_ISSUER}) ?tokens?|{_ISSUER} pat|\btoken {_ISSUER}"
    r"|\bhoneycomb team)\b"
)
_ABOUT = pattern(
    r"\b(?:files?|filename|paths?|dir|folder|names?|env|var|url|uri|endpoint|type|kind|mode|method"
    r"|format|scheme|source|provider|backend|store|manager|policy|prefix|region|algorithm|helper"
    r"|ttl|timeout|interval|expiry|required|enabled|directory|port|addr|service host)\b"
)
# These have other meanings too, so nothing but the secret's form or number may follow them.
_WEAK = pattern(r"\b(?:keys?|token|auth|pass|pwd|creds|jwt|bearer|sig|signature|cookies?)\b")
_FORM = pattern(
    r"(?: (?:\d+|[a-z]|pem|der|base|hex|json|raw|bytes|str|string|text|value|data|contents?"
    r"|headers?|old|new|next|previous|primary|secondary|backup|prod|ro|rw|read|write))*"
)
# After one of these words, "key", "token" or "pass" does not name a secret.
_INNOCENT = pattern(
    r"\b(?:routing|route|cache|sort|partition|shard|sharding|hash|lookup|index|group|object|public"
    r"|foreign|metric|label|ignored?|past|input|output|prompt|text|stop|start|end|begin|eos|bos|eot"
    r"|pad|unk|sep|cls|mask|special|image|video|audio|think|thinking|draft|per|first|last|next|max"
    r"|min|num|forward|backward|single|multi|eod|call|vision) $"
)
_PUBLIC = ("served model name", "served model names", "weight version")
_BETWEEN_WORDS = pattern(
    r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z]{2})(?=[A-Z][a-z]{2})|(?<=[A-Za-z])(?=\d)|(?<=\d)(?=[A-Za-z])"
)
_LONGEST = 128


@functools.lru_cache(maxsize=8192)
def _words(name: str) -> str:
    return " ".join(re.findall(r"[a-z0-9]+", _BETWEEN_WORDS.sub(" ", name).lower()))


def is_secret_name(name: str, *, of_number: bool = False) -> bool:
    """The test is stricter for a number: `api_key_2` is a secret, and `api_key_rotation_days` is
    not.
    """
    return _judge(name[-_LONGEST:], of_number)


def doubtful_word(name: str) -> str:
    """The `key` or `token` of a name that has no surer word, so that its value must tell."""
    words = _words(name[-_LONGEST:])
    return "" if _STRONG.search(words) else str(["", *_WEAK.findall(words)][-1])


def is_public_name(name: str) -> bool:
    """Whether what goes under this name is told to the engine's callers."""
    return _words(name[-_LONGEST:]).endswith(_PUBLIC)


def names_headers(name: str) -> bool:
    return _words(name[-_LONGEST:]).endswith(("header", "headers"))


@functools.lru_cache(maxsize=8192)
def _judge(name: str, of_number: bool) -> bool:
    words = _words(name)
    for word in _STRONG.finditer(words):
        # A suffix that says whom it is for does not matter.
        rest = words[word.end() :].partition(" for ")[0]
        if _FORM.fullmatch(rest) or not (of_number or _ABOUT.search(rest)):
            return True
    return "=" not in name and any(  # With an `=`, it is a tag such as `/ckpt/pass=3`.
        _FORM.fullmatch(words, word.end()) and not _INNOCENT.search(words, 0, word.start())
        for word in _WEAK.finditer(words)
    )
