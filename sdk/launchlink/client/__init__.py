"""A blocking client and an asyncio one. Both are thin, and share all that they decide."""

from launchlink.client.asynchronous import AsyncClient, AsyncLaunch
from launchlink.client.blocking import Client, Launch
from launchlink.client.processes import AsyncEngineProcess, EngineProcess

__all__ = ["AsyncClient", "AsyncEngineProcess", "AsyncLaunch", "Client", "EngineProcess", "Launch"]
