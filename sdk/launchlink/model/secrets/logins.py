"""Secrets that stand before the `@` of an address."""

from __future__ import annotations

import re
from collections.abc import Iterator

from launchlink.model.secrets.guesses import reads_as_tag, unless_words
from launchlink.model.secrets.patterns import pattern
from launchlink.model.secrets.spans import Find

# The second form is a password with a slash in it. A port before a path or another URL is none.
_URL_USER = pattern(
    r"""(?<![A-Za-z])([A-Za-z]+)\d*://"""
    r"""([^\s/"'<>]+|[^\s/:"'<>]*:(?!\d+(?:/|,\w+://))[^\s"'<>]{1,256})(?=@)"""
)
_ACCOUNT = pattern(r"[a-z][a-z._-]{0,19}\d{0,2}")
# With these schemes a lone user is likely a token, and with those it is an account or a container.
_TOKEN_SCHEMES = ("http", "ws", "grpc", "redis", "nats", "tls")
_ACCOUNT_SCHEMES = ("abfs", "wasb", "ssh", "sftp", "postgres", "mysql")

_LOGIN = pattern(
    r"""(?<![^\s="',;(\[])(?!mailto:)([\w.-]+):(?!//)([^\s"']{1,256})@(?!sha\d+:|refs/)"""
)
# What may follow the `@`: `tcp(`, a socket or a port; and what may also be a branch or a run.
_SERVER = pattern(r"\w{0,8}\(|/|[\w.-]{1,253}:\d\d")
_HOST = pattern(r"[\w-]{1,63}(?:[/:]\w|\.[\w-]{1,63}\.|\.[a-z]{2})")
# A reference such as `step:1200@run` or `llama:v1@main` has one of these on a side of its colon.
_COUNTER = pattern(
    r"(?i)(?<![a-z])(?:step|epoch|iter|iteration|episode|round|ckpt|checkpoint|version|rev|run)s?$"
)
_VERSION = pattern(r"(?i)v\d{1,4}(?:\.\d+)*|\d{1,3}(?:(?:\.\d)?[bkm]|\.\d+)|latest|best|final")


def _in_urls(text: str) -> Iterator[Find]:
    for url in _URL_USER.finditer(text):
        user, _, password = url[2].partition(":")
        if password or _is_token(url[1].lower(), user):
            yield url.span(2), password or user


def in_logins(text: str) -> Iterator[Find]:
    """In URLs, and in `user:password@host`."""
    if "@" in text:
        yield from _in_urls(text)
        yield from ((m.span(2), m[2]) for m in _LOGIN.finditer(text) if _is_password(m))


def _is_token(scheme: str, user: str) -> bool:
    if _ACCOUNT.fullmatch(user) or scheme.startswith(_ACCOUNT_SCHEMES):
        return False
    return scheme.startswith(_TOKEN_SCHEMES) or bool(unless_words(user))


def _is_password(login: re.Match[str]) -> bool:
    user, password = login.groups()
    if _SERVER.match(login.string, login.end()):
        return True
    if _VERSION.fullmatch(password) or (_COUNTER.search(user) and reads_as_tag(password)):
        return False
    return bool(unless_words(password) or _HOST.match(login.string, login.end()))
