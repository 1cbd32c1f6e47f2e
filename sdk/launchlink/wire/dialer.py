"""The way to whichever of several addresses answers."""

from __future__ import annotations

import asyncio
import contextlib
import random
import threading
from collections import Counter
from collections.abc import Container, Iterator
from typing import Any

import grpc

from launchlink.model.errors import Unreachable
from launchlink.wire.address import is_socket, target
from launchlink.wire.credentials import Credentials, pems_for
from launchlink.wire.status import PASSING, decode_error

# A peer that went silent is left after two of these.
KEEPALIVE_MS = 2000

CHANNEL_OPTIONS: list[tuple[str, Any]] = [
    ("grpc.keepalive_time_ms", KEEPALIVE_MS),
    ("grpc.keepalive_timeout_ms", KEEPALIVE_MS),
    ("grpc.http2.ping_timeout_ms", KEEPALIVE_MS),
    ("grpc.http2.max_pings_without_data", 0),  # No limit: a watch can be quiet for days.
    # A fixed window: measuring the link would cost a ping and its answer for each view.
    ("grpc.http2.bdp_probe", 0),
    ("grpc.http2.lookahead_bytes", 1 << 20),
    ("grpc.enable_retries", 0),  # Only the caller knows when an attempt needs a new basis.
    ("grpc.enable_http_proxy", 0),
    ("grpc.use_local_subchannel_pool", 1),  # Else a new channel may get the old connection.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.min_reconnect_backoff_ms", KEEPALIVE_MS),  # Despite its name, the time to connect.
]


class Dialer:
    """After a failure it connects anew, even to the same address.

    That address may balance connections over replicas, and the TLS files may have changed.
    """

    _api: Any = grpc

    def __init__(self, address: str, credentials: Credentials, **options: int) -> None:
        self._address = address
        self._credentials = credentials
        self.current: Any = None
        self._options = {**dict(CHANNEL_OPTIONS), **options}
        self._addresses = address.split(",")
        # A random start spreads a fleet over the replicas.
        random.SystemRandom().shuffle(self._addresses)
        self._lock = threading.RLock()  # A watch that is collected ends its call at any moment.
        self._calls: Counter[Any] = Counter()

    @contextlib.contextmanager
    def channel(self, passing: Container[grpc.StatusCode] = PASSING) -> Iterator[Any]:
        """For one call. If that fails in a way that may pass, the next goes to the next address."""
        with self._lock:
            channel = self.current = self.current or self._open(self._addresses[0])
            self._calls[channel] += 1
        try:
            yield channel
        except grpc.RpcError as failure:
            with self._lock:
                if channel is self.current and failure.code() in passing:
                    self._addresses.append(self._addresses.pop(0))
                    self.current = None
            raise
        finally:
            self._release(channel)

    @contextlib.contextmanager
    def service(self) -> Iterator[tuple[Any, Any]]:
        """A channel and the headers for it. Failures come out as launchlink's errors."""
        headers = self._credentials.metadata()
        try:
            with self.channel() as channel:
                try:
                    yield channel, headers
                except (ValueError, grpc.aio.UsageError):  # As gRPC reports a closed channel.
                    if channel in self._calls:
                        raise
                    raise Unreachable(self._address, "this end hung up") from None
        except grpc.RpcError as failure:
            raise decode_error(failure, self._address) from None

    def hang_up(self) -> None:
        """Ends the calls under way too. A later call connects again."""
        with self._lock:
            channels, self._calls, self.current = self._calls, Counter(), None
        for channel in channels:
            self._close(channel)

    def _release(self, channel: Any) -> None:
        with self._lock:
            if channel not in self._calls:
                return
            self._calls[channel] -= 1
            if self._calls[channel] or channel is self.current:
                return
            del self._calls[channel]
        self._close(channel)

    def _open(self, address: str) -> Any:
        options = list(self._options.items())
        if pems := pems_for(self._credentials, address):
            credentials = grpc.ssl_channel_credentials(*pems)
            return self._api.secure_channel(target(address), credentials, options)
        if is_socket(address):
            options.append(("grpc.default_authority", "localhost"))
        return self._api.insecure_channel(target(address), options)

    def _close(self, channel: Any) -> None:
        channel.close()


class AsyncDialer(Dialer):
    _api = grpc.aio

    def __init__(self, address: str, credentials: Credentials, **options: int) -> None:
        super().__init__(address, credentials, **options)
        self._closing: set[asyncio.Task[None]] = set()

    async def close(self) -> None:
        self.hang_up()
        await asyncio.gather(*self._closing)

    def _close(self, channel: Any) -> None:
        self._closing.add(task := asyncio.create_task(channel.close()))
        task.add_done_callback(self._closing.discard)
