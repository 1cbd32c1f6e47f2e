"""Asks an engine's own front end, on this host, whether it takes requests yet."""

from __future__ import annotations

import contextlib
import http.client
import socket
import ssl

_PATIENCE = 30.0
_LOOPBACK = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}


def accepts(host: str | None, port: int) -> bool:
    with contextlib.suppress(OSError), socket.create_connection((_here(host), port), _PATIENCE):
        return True
    return False


def is_healthy(host: str | None, port: int, *, tls: bool) -> bool:
    """Whether GET /health succeeds. It sends no secret, so the certificate is not checked."""
    server = http.client.HTTPConnection(_here(host), port, _PATIENCE)
    if tls:
        unchecked = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        unchecked.check_hostname, unchecked.verify_mode = False, ssl.CERT_NONE
        server = http.client.HTTPSConnection(
            _here(host), port, timeout=_PATIENCE, context=unchecked
        )
    with contextlib.suppress(OSError, http.client.HTTPException), contextlib.closing(server):
        server.request("GET", "/health")
        return server.getresponse().status == http.HTTPStatus.OK
    return False


def _here(host: str | None) -> str:
    bare = (host or "").strip("[]")
    return _LOOPBACK.get(bare, bare)
