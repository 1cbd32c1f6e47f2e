"""Views of engines that have no plugin, from what they say of themselves over HTTP."""

from __future__ import annotations

import http.client
import json
import os
import urllib.parse

from launchlink.extensions import modules_named
from launchlink.model.errors import InvalidInput, LaunchlinkError
from launchlink.model.view import View

_MAX_ANSWER = 16 << 20
_PATIENCE = 30.0


def is_url(target: str) -> bool:
    return target.startswith(("http://", "https://"))


def from_document(document: object, name: str, url: str | None = None) -> View | None:
    """None if no adapter knows it for its engine's."""
    try:
        views = (m.view_of(document, name, url) for m in modules_named("server_info").values())
        return next(filter(None, views), None)
    except (ArithmeticError, TypeError) as error:
        raise InvalidInput(f"{name} has a value of the wrong type: {error}") from None


def fetch(target: str) -> View:
    """It follows no redirect, so an API key goes only where it was meant to."""
    try:
        parts = urllib.parse.urlsplit(target)
    except ValueError as error:
        raise InvalidInput(f"bad URL: {error}") from None
    host, why = parts.netloc.rpartition("@")[2], ""
    connect = http.client.HTTPSConnection if parts.scheme == "https" else http.client.HTTPConnection
    for engine in modules_named("server_info").values():
        base = parts.path.rstrip("/").removesuffix(engine.PATH).removesuffix("/v1")
        url, key = f"{parts.scheme}://{host}{base}", os.environ.get(engine.KEY_VARIABLE)
        try:
            server = connect(host, timeout=_PATIENCE)
            server.request(
                "GET", base + engine.PATH, headers={"Authorization": f"Bearer {key}"} if key else {}
            )
            with server.getresponse() as answer:
                body = answer.read(_MAX_ANSWER)
            document = json.loads(body) if answer.status == http.HTTPStatus.OK else None
        except (OSError, ValueError, RecursionError, http.client.HTTPException) as error:
            cause = getattr(error, "strerror", None) or type(error).__name__
            raise LaunchlinkError(f"cannot read {url}{engine.PATH}: {cause}") from None
        if view := from_document(document, url, url):
            return view
        denied = answer.status in (http.HTTPStatus.UNAUTHORIZED, http.HTTPStatus.FORBIDDEN)
        why = f"{url}{engine.PATH} answered {answer.status}"
        why += f". Put its key in {engine.KEY_VARIABLE}" if denied else ", and not as SGLang does"
    raise LaunchlinkError(why)
