"""The way to whichever of several addresses answers."""

from __future__ import annotations

import random
import threading
from typing import Any

import grpc

from launchlink.wire.address import is_socket, target
from launchlink.wire.credentials import Credentials, Pems

# A peer that went silent is left after two of these.
KEEPALIVE_MS = 2000

CHANNEL_OPTIONS: list[tuple[str, Any]] = [
    ("grpc.keepalive_time_ms", KEEPALIVE_MS),
    ("grpc.keepalive_timeout_ms", KEEPALIVE_MS),
    ("grpc.http2.ping_timeout_ms", KEEPALIVE_MS),
    ("grpc.http2.max_pings_without_data", 0),  # No limit: a watch can be quiet for days.
    ("grpc.enable_http_proxy", 0),
    ("grpc.use_local_subchannel_pool", 1),  # Else a new channel inherits another's backoff.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.min_reconnect_backoff_ms", KEEPALIVE_MS),  # Despite its name, the time to connect.
]


class Dialer:
    """`api` is `grpc` or `grpc.aio`. Whoever holds the dialer closes what `release` gives."""

    def __init__(
        self, address: str, credentials: Credentials, api: Any = grpc, **options: int
    ) -> None:
        self.credentials = credentials
        self._api = api
        self._options = {**dict(CHANNEL_OPTIONS), **options}
        self._addresses = address.split(",")
        random.SystemRandom().shuffle(self._addresses)  # Which spreads a fleet over the replicas.
        self._lock = threading.Lock()
        self._channels: dict[tuple[str, Pems | None], Any] = {}
        self._current: Any = None

    def channel(self) -> Any:
        with self._lock:
            if not self._current:
                way = self._addresses[0], self.credentials.tls(self._addresses[0])
                self._current = self._channels[way] = self._channels.get(way) or self._open(*way)
            return self._current

    def move_on(self, failed: Any) -> None:
        """To the next address. Calls that fail together on one channel move it once."""
        with self._lock:
            if failed is self._current:
                self._addresses.append(self._addresses.pop(0))
                self._current = None

    def release(self) -> list[Any]:
        with self._lock:
            channels, self._channels, self._current = self._channels, {}, None
            return list(channels.values())

    def _open(self, address: str, pems: Pems | None) -> Any:
        options = list(self._options.items())
        if pems:
            credentials = grpc.ssl_channel_credentials(*pems)
            return self._api.secure_channel(target(address), credentials, options)
        if is_socket(address):
            options.append(("grpc.default_authority", "localhost"))
        return self._api.insecure_channel(target(address), options)
