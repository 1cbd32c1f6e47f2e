"""Asks an engine's own front end, on this host, whether it takes requests yet."""

from __future__ import annotations

import contextlib
import http.client
import math
import os
import socket
import ssl
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

from launchlink.adapters import READY, Plugin

_PATIENCE = 30.0
_LONGEST_PAUSE = 3.0  # Between probes. Each may cost the engine a request, and a line in its log.
_SERVING = b"\x08\x01"  # A HealthCheckResponse, as protobuf encodes it.
_LOOPBACK = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}


def announce_once(
    plugin: Plugin,
    answers: Callable[[], bool],
    url: str | None,
    models: Sequence[str] = (),
    patience: float = math.inf,
) -> None:
    """For a front end that no hook can follow. A thread asks it, and then says that it listens.

    After `patience` seconds, waits for the engine end. The thread still asks.
    """

    def ask() -> None:
        began = time.monotonic()
        with plugin.attempt(READY):
            while plugin.channel.folder and not answers():
                waited = time.monotonic() - began
                if waited > patience:
                    plugin.not_ready(f"its health check has failed for {patience:g} s")
                time.sleep(min(0.2 + waited / 20, _LONGEST_PAUSE))
            plugin.channel.listening(url, models)

    threading.Thread(target=ask, name="launchlink-probe", daemon=True).start()


def url_of(scheme: str, address: tuple[Any, ...] | str) -> str:
    """The URL of a server that is bound at this host and port, or at this Unix socket."""
    if isinstance(address, str):
        return f"unix:{os.path.abspath(address)}"
    return f"{scheme}://{address[0] or '*'}:{address[1]}"


def accepts(address: tuple[str | None, int] | str) -> bool:
    """Whether something listens at this host and port, or at this Unix socket."""
    with contextlib.suppress(OSError):
        if isinstance(address, str):
            with socket.socket(socket.AF_UNIX) as probe:
                probe.connect(address)
        else:
            socket.create_connection((_here(address[0]), address[1]), _PATIENCE).close()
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


def serves_grpc(host: str | None, port: int) -> bool:
    """Whether a gRPC server without TLS says that it is healthy. It listens before it warms up."""
    import grpc

    if not accepts((host, port)):  # Else gRPC would wait ever longer before it tried again.
        return False
    target = f"[{_here(host)}]:{port}" if ":" in _here(host) else f"{_here(host)}:{port}"
    with (
        contextlib.suppress(grpc.RpcError),
        grpc.insecure_channel(target, [("grpc.enable_http_proxy", 0)]) as channel,
    ):
        check: Any = channel.unary_unary("/grpc.health.v1.Health/Check")
        return bool(check(b"", timeout=_PATIENCE) == _SERVING)
    return False


def _here(host: str | None) -> str:
    bare = (host or "").strip("[]")
    return _LOOPBACK.get(bare, bare)
