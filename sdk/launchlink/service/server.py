"""Starting and stopping the service."""

from __future__ import annotations

import asyncio
import contextlib
import hashlib
import os
import socket
from pathlib import Path
from typing import BinaryIO

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection
from typing_extensions import Self

from launchlink.model.errors import InvalidInput, ServiceError
from launchlink.service.handlers import Handlers
from launchlink.service.keeper import Keeper
from launchlink.service.locks import try_lock
from launchlink.service.store import Store
from launchlink.wire import rpc
from launchlink.wire.address import find_address, socket_path

LEASE = 10.0
RETENTION = 24 * 3600.0
# For calls under way at a stop. One that is cut short is safe to repeat.
_GRACE = 1.0


class AddressInUse(ServiceError):
    def __init__(self, address: str) -> None:
        super().__init__(f"{address} is in use: another service listens there")
        self.address = address


class Service:
    """Serves on the running event loop, inside `async with`.

    An engine is lost after `lease` seconds of silence, and dropped `retention` seconds after it
    ended or was lost.
    """

    def __init__(
        self,
        address: str | None = None,
        store: str | os.PathLike[str] | None = None,
        *,
        lease: float = LEASE,
        retention: float = RETENTION,
    ) -> None:
        self.address = find_address(address)
        if "://" in str(store):
            raise InvalidInput("the store must be the path of a SQLite file, not a URL")
        self.store = Path(store) if store else _default_store(self.address)
        self._lease = lease
        self._retention = retention
        self._running = contextlib.AsyncExitStack()

    async def __aenter__(self) -> Self:
        async with contextlib.AsyncExitStack() as stack:
            stack.enter_context(_claim(self.address))
            store = stack.enter_context(contextlib.closing(Store(self.store)))
            keeper = Keeper(store, self._lease, self._retention)
            stack.push_async_callback(keeper.finish)

            server = grpc.aio.server(
                handlers=[Handlers(keeper).table()], options=rpc.SERVER_OPTIONS
            )
            checker = health.aio.HealthServicer()
            await checker.set(rpc.SERVICE, health_pb2.HealthCheckResponse.SERVING)
            health_pb2_grpc.add_HealthServicer_to_server(checker, server)
            names = (rpc.SERVICE, health.SERVICE_NAME, reflection.SERVICE_NAME)
            reflection.enable_server_reflection(names, server)
            _listen(server, self.address)
            await server.start()
            stack.push_async_callback(server.stop, _GRACE)
            stack.callback(keeper.fanout.close)
            stack.callback(asyncio.create_task(keeper.keep_time()).cancel)
            self._running = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._running.aclose()


def _default_store(address: str) -> Path:
    """One for each address, so that two services never meet in one store by accident."""
    state = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state")
    return state / "launchlink" / f"{hashlib.sha256(os.fsencode(address)).hexdigest()[:12]}.db"


def _claim(address: str) -> BinaryIO:
    """gRPC would unlink a live socket and take its place."""
    path = socket_path(address)
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if path.exists() and not path.is_socket():
            raise ServiceError(f"cannot listen at {address}: it exists, and is not a socket")
        with socket.socket(socket.AF_UNIX) as probe:
            probe.setblocking(False)
            with contextlib.suppress(FileNotFoundError, ConnectionRefusedError):
                probe.connect(str(path))
                raise AddressInUse(address)
        if not (lock := try_lock(path.with_name(f"{path.name}.lock"))):
            raise AddressInUse(address)
    except OSError as error:
        raise ServiceError(f"cannot listen at {address}: {error.strerror}") from None
    return lock


def _listen(server: grpc.aio.Server, address: str) -> None:
    mask = os.umask(0o077)  # A chmod alone would leave a moment in which anybody can connect.
    try:
        server.add_insecure_port(rpc.target(address))
    except RuntimeError as error:
        raise ServiceError(f"cannot listen at {address}: {error}") from None
    finally:
        os.umask(mask)
    socket_path(address).chmod(0o600)
