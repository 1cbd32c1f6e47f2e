"""Views of engines that have no plugin, from what they say of themselves over HTTP."""

from __future__ import annotations

import contextlib
import http.client
import json
import os
import urllib.parse

from launchlink.model.errors import InvalidInput, LaunchlinkError
from launchlink.model.view import View
from launchlink.support.answers import from_document
from launchlink.support.installed import endpoints

_MAX_ANSWER = 16 << 20
_PATIENCE = 30.0
_DENIED = (http.HTTPStatus.UNAUTHORIZED, http.HTTPStatus.FORBIDDEN)


def is_url(target: str) -> bool:
    return target.startswith(("http://", "https://"))


def fetch(target: str) -> View:
    """Tries each adapter's path. A key is sent only if that path asks for one."""
    try:
        parts = urllib.parse.urlsplit(target)
    except ValueError as error:
        raise InvalidInput(f"bad URL: {error}") from None
    host, whys = parts.netloc.rpartition("@")[2], []
    base = parts.path.rstrip("/")
    for suffix in (*(endpoint.path for endpoint in endpoints().values()), "/v1"):
        base = base.removesuffix(suffix)
    url = f"{parts.scheme}://{host}{base}"
    for kind, endpoint in endpoints().items():
        status, document = _get(url + endpoint.path, None)
        if status in _DENIED and (key := os.environ.get(endpoint.key_variable)):
            status, document = _get(url + endpoint.path, key)
        if view := from_document(document, url, url):
            return view
        why = f"{url}{endpoint.path} answered {status}"
        if status in _DENIED:
            whys.append(f"{why}. Put its key in {endpoint.key_variable}")
        else:
            whys.append(f"{why}, and not as {kind} does")
    raise LaunchlinkError("; ".join(whys))


def _get(url: str, key: str | None) -> tuple[int, object]:
    """The status, and any JSON. It follows no redirect, which could take a key elsewhere."""
    parts, document = urllib.parse.urlsplit(url), None
    connect = http.client.HTTPSConnection if parts.scheme == "https" else http.client.HTTPConnection
    try:
        server = connect(parts.netloc, timeout=_PATIENCE)
        server.request("GET", parts.path, headers={"Authorization": f"Bearer {key}"} if key else {})
        with server.getresponse() as answer:
            body = answer.read(_MAX_ANSWER)
    except (OSError, ValueError, http.client.HTTPException) as error:
        cause = getattr(error, "strerror", None) or type(error).__name__
        raise LaunchlinkError(f"cannot read {url}: {cause}") from None
    if answer.status == http.HTTPStatus.OK:
        with contextlib.suppress(ValueError, RecursionError):
            document = json.loads(body)
    return answer.status, document
