"""Feeds Dynamo's KV router from an engine in another process. Usage: NAME ENDPOINT MODEL"""

import asyncio
import sys

from dynamo.llm import ModelInput, ModelType, register_model, unregister_model
from dynamo.runtime import DistributedRuntime

from launchlink import AsyncClient
from launchlink.adapters.dynamo import follow, model_type, registration


async def main(name: str, path: str, model: str) -> None:
    runtime = DistributedRuntime(asyncio.get_running_loop(), "file", "tcp", event_plane="zmq")
    endpoint = runtime.endpoint(path)
    await endpoint.register_endpoint_instance()
    async with AsyncClient() as client:
        async for view in follow(client, name, endpoint):
            if view.kv:
                kinds = ModelInput.Tokens, model_type(view, ModelType.Completions)
                await register_model(*kinds, endpoint, model, **registration(view))
            else:
                await unregister_model(endpoint)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
