"""Dynamo's own router and metrics subscriber, answering one line of JSON at a time."""

import asyncio
import json
import os
import sys

import msgspec
from dynamo.llm import (
    FpmEventSubscriber,
    KvRouter,
    KvRouterConfig,
    ModelInput,
    ModelType,
    register_model,
)
from dynamo.runtime import DistributedRuntime

from launchlink import InvalidInput
from launchlink.adapters.dynamo import model_type, registration
from launchlink.compare import view_from_json


async def register(endpoint, view, model):
    try:
        kinds = ModelInput.Tokens, model_type(view, ModelType.Completions)
        await register_model(*kinds, endpoint, model, **registration(view))
    except InvalidInput as error:
        return {"error": str(error)}
    return {}


async def main(path, answers):
    runtime = DistributedRuntime(asyncio.get_running_loop(), "file", "tcp", event_plane="zmq")
    endpoint = runtime.endpoint(path)
    routers, metrics = {}, FpmEventSubscriber(endpoint)
    metrics.start_tracking()
    while line := await asyncio.to_thread(sys.stdin.readline):
        request = json.loads(line)
        if "register" in request:
            answer = await register(endpoint, view_from_json(request["register"]), request["model"])
        elif size := request.get("block_size"):
            if size not in routers:
                routers = {
                    size: await asyncio.to_thread(KvRouter, endpoint, size, KvRouterConfig())
                }
            try:
                worker, _, overlap = await routers[size].best_worker(request["tokens"])
                answer = {"worker": worker, "overlap": overlap}
            except Exception as error:  # No worker has registered yet.
                answer = {"overlap": None, "error": str(error)}
        else:
            answer = [msgspec.msgpack.decode(sent) for sent in metrics.get_recent_stats().values()]
        print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    output = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    asyncio.run(main(sys.argv[1], output))
