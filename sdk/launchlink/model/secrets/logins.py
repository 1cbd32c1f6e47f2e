"""Secrets that stand before the `@` of an address."""

from __future__ import annotations

import re
from collections.abc import Iterator

from launchlink.model.secrets.guesses import unless_words
from launchlink.model.secrets.spans import Find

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


def in_urls(text: str) -> Iterator[Find]:
    for url in _URL_USER.finditer(text):
        user, _, password = url[2].partition(":")
        if password:
            yield url.span(2), password
        elif url[1].lower().startswith(_TAKES_TOKEN_AS_USER) and not _ACCOUNT.fullmatch(user):
            yield url.span(2), user


def in_logins(text: str) -> Iterator[Find]:
    if "@" not in text:
        return
    yield from in_urls(text)
    yield from ((login.span(1), login[1]) for login in _DSN.finditer(text))
    for login in _LOGIN.finditer(text):
        if unless_words(login[1]):
            yield login.span(1), login[1]
