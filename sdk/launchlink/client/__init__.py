"""Two thin clients over one core, which decides everything and does no I/O."""

from launchlink.client.asynchronous import AsyncClient, AsyncLaunch
from launchlink.client.blocking import Client, Launch

__all__ = ["AsyncClient", "AsyncLaunch", "Client", "Launch"]
