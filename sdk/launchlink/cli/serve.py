"""The serve command."""

from __future__ import annotations

import asyncio
import signal

import click

from launchlink.cli.output import say
from launchlink.service import Service


@click.command()
@click.option(
    "--listen",
    "--address",
    metavar="unix:PATH",
    help="Where to listen.  [default: LAUNCHLINK_ADDRESS, or your own socket]",
)
@click.option("--store", metavar="PATH", help="The SQLite file.  [default: under ~/.local/state]")
def serve(listen: str | None, store: str | None) -> None:
    """Run the service, until SIGINT or SIGTERM."""
    asyncio.run(_serve(Service(listen, store)))


async def _serve(service: Service) -> None:
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with service:
        say(f"serving at {service.address}, with the store {service.store}")
        await stop.wait()
