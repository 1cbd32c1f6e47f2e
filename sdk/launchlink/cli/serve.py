"""The serve command."""

from __future__ import annotations

import asyncio
import contextlib
import gc
import logging
import os
import resource
import signal
from collections.abc import Callable
from typing import Any

import click
import uvloop

from launchlink.cli.output import say
from launchlink.service import Security, Service
from launchlink.service.server import LEASE, RETENTION
from launchlink.service.state.shares import CAPACITY
from launchlink.service.telemetry.log import log
from launchlink.wire.address import is_socket, socket_path
from launchlink.wire.credentials import Credentials

_FILE: dict[str, Any] = {"metavar": "FILE"}
_LOOK_EVERY = 0.5


@click.command()
@click.option(
    "--listen",
    "--address",
    multiple=True,
    metavar="ADDRESS",
    help="unix:PATH or HOST:PORT, as often as you like.  [default: LAUNCHLINK_ADDRESS, or yours]",
)
@click.option(
    "--store",
    metavar="PATH_OR_URL",
    help="A SQLite file, or etcd://HOST,HOST/PREFIX.  [default: under ~/.local/state]",
)
@click.option("--tokens", **_FILE, help="A line for each token: CALLER ROLE NAMES TOKEN.")
@click.option("--accounts", **_FILE, help="A line for each service account: ACCOUNT ROLE NAMES.")
@click.option("--audience", default=Security.audience, show_default=True, help="Of their tokens.")
@click.option(
    "--kubernetes",
    default=Security.kubernetes,
    metavar="FOLDER",
    help="The service's own token and ca.crt, for the API server.  [default: the pod's]",
)
@click.option("--tls-cert", "cert", **_FILE, help="The service's certificate, in PEM.")
@click.option("--tls-key", "key", **_FILE, help="Its key.")
@click.option("--tls-client-ca", "client_ca", **_FILE, help="Demand certificates that this signed.")
@click.option("--plaintext", is_flag=True, help="Allow TCP without TLS beyond loopback, in a mesh.")
@click.option("--etcd-ca", **_FILE, help="Who signed etcd's certificates.")
@click.option("--etcd-cert", **_FILE, help="The certificate to show to etcd.")
@click.option("--etcd-key", **_FILE, help="Its key.")
@click.option("--etcd-plaintext", is_flag=True, help="Reach etcd without TLS beyond loopback.")
@click.option("--metrics", metavar="HOST:PORT", help="Serve /metrics and /healthz over HTTP.")
@click.option(
    "--lease",
    type=float,
    default=LEASE,
    metavar="SECONDS",
    help="How long an engine may be silent before it is lost.  [default: 10]",
)
@click.option(
    "--retention",
    type=float,
    default=RETENTION,
    metavar="SECONDS",
    help="How long to keep an engine that has ended or is lost.  [default: a day]",
)
@click.option(
    "--capacity",
    type=int,
    default=CAPACITY,
    show_default=True,
    metavar="MIB",
    help="How much the store may hold. Each caller or namespace has a share of that.",
)
def serve(
    listen: list[str],
    store: str | None,
    metrics: str | None,
    lease: float,
    retention: float,
    capacity: int,
    **files: Any,
) -> None:
    """Run the service, until SIGINT or SIGTERM."""
    etcd = {key: files.pop(f"etcd_{key}") for key in ("ca", "cert", "key", "plaintext")}
    service = Service(
        ",".join(listen),
        store,
        security=Security(**files),
        etcd=Credentials(**etcd),
        metrics=metrics,
        lease=lease,
        retention=retention,
        capacity=capacity,
    )
    # Each engine and watcher is a connection, and many systems allow 1,024 files unless asked.
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    lines = logging.StreamHandler()
    lines.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%dT%H:%M:%S%z"))
    log.addHandler(lines)
    log.setLevel(logging.INFO)
    uvloop.run(_serve(service))


async def _serve(service: Service) -> None:
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)

    def announce() -> None:
        metrics = f", and metrics at http://{service.metrics}/metrics" if service.metrics else ""
        say(f"serving at {service.address}, with the store {service.store}{metrics}")

    await keep_serving(service, stop, announce)


async def keep_serving(service: Service, stop: asyncio.Event, started: Callable[[], None]) -> None:
    """Until `stop`. It starts over if a socket is removed, since nobody could connect any more."""
    sockets = [socket_path(address) for address in service.address.split(",") if is_socket(address)]
    while not stop.is_set():
        async with service:
            started()
            gc.freeze()  # Each full collection would walk all modules, and stall every call.
            while not stop.is_set() and all(map(os.path.exists, sockets)):
                with contextlib.suppress(asyncio.TimeoutError):
                    await asyncio.wait_for(stop.wait(), _LOOK_EVERY)
        gc.unfreeze()
