"""Views of engines that have no plugin, from what they say of themselves over HTTP."""

from __future__ import annotations

import http.client
import json
import os
import urllib.parse

from launchlink.model.errors import InvalidInput, LaunchlinkError
from launchlink.model.view import View
from launchlink.support.installed import supported
from launchlink.support.record import Endpoint

_MAX_ANSWER = 16 << 20
_PATIENCE = 30.0


def is_url(target: str) -> bool:
    return target.startswith(("http://", "https://"))


def from_document(document: object, name: str, url: str | None = None) -> View | None:
    """None if no adapter knows it for its engine's."""
    try:
        views = (each.view_of(document, name, url) for each in _endpoints().values())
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
    for kind, endpoint in _endpoints().items():
        base = parts.path.rstrip("/").removesuffix(endpoint.path).removesuffix("/v1")
        url, key = f"{parts.scheme}://{host}{base}", os.environ.get(endpoint.key_variable)
        try:
            server = connect(host, timeout=_PATIENCE)
            server.request(
                "GET",
                base + endpoint.path,
                headers={"Authorization": f"Bearer {key}"} if key else {},
            )
            with server.getresponse() as answer:
                body = answer.read(_MAX_ANSWER)
            document = json.loads(body) if answer.status == http.HTTPStatus.OK else None
        except (OSError, ValueError, RecursionError, http.client.HTTPException) as error:
            cause = getattr(error, "strerror", None) or type(error).__name__
            raise LaunchlinkError(f"cannot read {url}{endpoint.path}: {cause}") from None
        if view := from_document(document, url, url):
            return view
        denied = answer.status in (http.HTTPStatus.UNAUTHORIZED, http.HTTPStatus.FORBIDDEN)
        why = f"{url}{endpoint.path} answered {answer.status}"
        why += (
            f". Put its key in {endpoint.key_variable}" if denied else f", and not as {kind} does"
        )
    raise LaunchlinkError(why)


def _endpoints() -> dict[str, Endpoint]:
    return {kind: each.endpoint for kind, each in supported().items() if each.endpoint}
