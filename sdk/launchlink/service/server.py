"""Starting and stopping the service."""

from __future__ import annotations

import asyncio
import contextlib
import hashlib
import os
import re
from collections.abc import AsyncIterator, Coroutine
from functools import partial
from pathlib import Path
from typing import Any

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection
from typing_extensions import Self

from launchlink.model.errors import InvalidInput
from launchlink.service.rpc.handlers import Handlers
from launchlink.service.rpc.interceptor import Interceptor
from launchlink.service.security.bearers import Bearers
from launchlink.service.security.certificates import read_current_pems
from launchlink.service.security.listeners import Security, claim, listen
from launchlink.service.security.rotating import Rotating
from launchlink.service.state.maintenance import Maintenance
from launchlink.service.state.mirror import Mirror
from launchlink.service.state.scrubber import Scrubber
from launchlink.service.state.shares import CAPACITY
from launchlink.service.state.store import Store
from launchlink.service.stores.sqlite import SqliteStore
from launchlink.service.telemetry.metrics import Metrics
from launchlink.wire import rpc
from launchlink.wire.address import find_address, is_socket, state_folder
from launchlink.wire.credentials import Credentials, File
from launchlink.wire.dialer import KEEPALIVE_MS

LEASE = 10.0
RETENTION = 24 * 3600.0
# For calls under way at a stop. One that is cut short is safe to repeat.
_GRACE = 1.0
_REREAD = 0.5

SERVER_OPTIONS: list[tuple[str, Any]] = [
    ("grpc.so_reuseport", 0),
    ("grpc.enable_channelz", 0),
    ("grpc.max_receive_message_length", rpc.MAX_REPORT),
    ("grpc.http2.bdp_probe", 0),  # Else gRPC buffers megabytes of each request that waits its turn.
    ("grpc.http2.min_ping_interval_without_data_ms", KEEPALIVE_MS // 2),
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.http2.max_pings_without_data", 0),
    # By default gRPC drops calls at random once 1,000 wait to be accepted, whoever made them.
    ("grpc.server.max_pending_requests", 100_000),
    ("grpc.server.max_pending_requests_hard_limit", 100_000),
    # It also cancels a call that has waited 30 s, whose caller would then queue again at the end.
    ("grpc.server_max_unrequested_time_in_server", 3600),
]


def _ping_options(lease: float) -> list[tuple[str, Any]]:
    """A connection that is silent for a lease is closed.

    Most of that is for the answer: while the GIL is held, grpcio 1.66 reads only every 5 s.
    """
    quiet, answer = (round(max(lease, 1) * share) for share in (350, 650))
    return [
        ("grpc.keepalive_time_ms", quiet),
        ("grpc.keepalive_timeout_ms", answer),
        ("grpc.http2.ping_timeout_ms", answer),
    ]


class Service:
    """Serves on the running event loop, inside `async with`.

    `store` is a SQLite file, or an etcd:// URL, which is reached with the credentials `etcd`.
    An engine is lost after `lease` seconds of silence, and dropped `retention` seconds after it
    ended or was lost. The store holds `capacity` MiB, of which each owner has a share.
    Once it runs, `address` and `metrics` have the ports that 0 stands for.
    """

    def __init__(
        self,
        address: str | None = None,
        store: File = None,
        *,
        security: Security | None = None,
        etcd: Credentials | None = None,
        metrics: str | None = None,
        lease: float = LEASE,
        retention: float = RETENTION,
        capacity: int = CAPACITY,
    ) -> None:
        self.address = find_address(address)
        self.metrics = metrics
        self._security = security or Security()
        for listener in self.address.split(","):
            self._security.check(listener)
        if not (0.1 <= lease <= 3600 and retention >= 0):
            raise InvalidInput("a lease is from 0.1 to 3600 seconds, and a retention from 0")
        if not (isinstance(capacity, int) and capacity >= 1):
            raise InvalidInput("a capacity is a whole number of MiB, from 1")
        self.store = _find_store(
            os.fspath(default_store(self.address) if store is None else store), etcd
        )
        self._lease = lease
        self._retention = retention
        self._capacity = capacity
        self._running = contextlib.AsyncExitStack()

    async def __aenter__(self) -> Self:
        await self._running.enter_async_context(self._serving())
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._running.aclose()

    @contextlib.asynccontextmanager
    async def _serving(self) -> AsyncIterator[None]:
        files, listeners = self._security, self.address.split(",")
        mirror = Mirror(self._lease, self._capacity)
        bearers, tls = Bearers(files), None
        if files.cert:
            tls = Rotating(
                "TLS", partial(read_current_pems, files.client_ca, files.key, files.cert)
            )
        metrics = Metrics(mirror.census)
        maintenance = Maintenance(self.store, mirror, metrics, self._retention)
        interceptor = Interceptor(bearers, mirror, metrics)

        async with contextlib.AsyncExitStack() as stack:
            for address in filter(is_socket, listeners):
                stack.enter_context(claim(address))
            await stack.enter_async_context(self.store.open(mirror, metrics))
            stack.push_async_callback(maintenance.writer.finish)
            scrubber = Scrubber(self.store, mirror, maintenance.writer)
            await stack.enter_async_context(scrubber.running())

            if bearers.cluster:
                await bearers.cluster.refresh()
                _keep_running(stack, bearers.cluster.keep_refreshing())

            methods = interceptor.before(Handlers(maintenance, self.store).methods())
            options = [*SERVER_OPTIONS, *_ping_options(self._lease)]
            server = grpc.aio.server(handlers=[methods], options=options)
            checker = _add_standard_services(server)
            set_health = partial(_set_health, checker, metrics)
            await set_health(True)
            self.address = ",".join(listen(server, address, tls) for address in listeners)
            await server.start()
            stack.push_async_callback(server.stop, _GRACE)
            if self.metrics:
                self.metrics = stack.enter_context(metrics.served_at(self.metrics))

            stack.callback(mirror.leave, "the service is stopping")
            stack.push_async_callback(set_health, False)
            _keep_running(stack, maintenance.run(set_health))
            if rotating := [r for r in (*bearers.files, tls) if r]:
                _keep_running(stack, _reread(rotating, interceptor, metrics))
            yield


def _keep_running(stack: contextlib.AsyncExitStack, work: Coroutine[Any, Any, None]) -> None:
    stack.callback(asyncio.create_task(work).cancel)


def _add_standard_services(server: grpc.aio.Server) -> Any:
    checker = health.aio.HealthServicer()
    health_pb2_grpc.add_HealthServicer_to_server(checker, server)
    names = (rpc.SERVICE, health.SERVICE_NAME, reflection.SERVICE_NAME)
    reflection.enable_server_reflection(names, server)
    return checker


async def _set_health(checker: Any, metrics: Metrics, healthy: bool) -> None:
    metrics.healthy, answers = healthy, health_pb2.HealthCheckResponse
    for service in ("", rpc.SERVICE):
        await checker.set(service, answers.SERVING if healthy else answers.NOT_SERVING)


async def _reread(rotating: list[Any], interceptor: Interceptor, metrics: Metrics) -> None:
    while True:
        await asyncio.sleep(_REREAD)
        if sum(files.refresh() for files in rotating):
            interceptor.end_revoked_streams()
        metrics.bad_files.set(sum(bool(files.fault) for files in rotating))


def _find_store(where: str, etcd: Credentials | None) -> Store:
    if where.startswith("etcd://"):
        try:
            from launchlink.service.stores.etcd import EtcdStore
        except ModuleNotFoundError:
            raise InvalidInput("an etcd store needs the extra: pip install '.[etcd]'") from None
        return EtcdStore(where, etcd or Credentials())
    if re.search(r"://|:\d+$", where) or etcd not in (None, Credentials()):
        raise InvalidInput(
            "the store must be a SQLite file, or etcd://HOST,HOST, which the --etcd options are for"
        )
    if not where:
        raise InvalidInput("the path of the store is empty")
    return SqliteStore(Path(where))


def default_store(address: str) -> Path:
    """One for each address, so that two services never meet in one store by accident."""
    if "," in address:
        raise InvalidInput("a service with several addresses has no default store: give --store")
    return state_folder() / f"{hashlib.sha256(os.fsencode(address)).hexdigest()[:12]}.db"
