"""Sends each completion to the engine that has most of its prompt cached. Usage: NAME PORT

The engines may be any mix of SGLang and vLLM that serves one model. Prompts are token ids.
"""

import asyncio
import contextlib
import itertools
import sys
from collections import defaultdict

from aiohttp import ClientSession, web

from launchlink import AsyncClient, CannotHash, View
from launchlink.streams import BlockHash, Cleared, Gap, Removed, Stored, block_hashes, kv_events

views: dict[str, View] = {}
# For each engine and rank, the blocks on its GPU as (group, hash).
cached: dict[str, dict[int, set[tuple[int | None, BlockHash]]]] = defaultdict(
    lambda: defaultdict(set)
)
last_used: dict[str, int] = defaultdict(int)
requests = itertools.count(1)


async def index(client: AsyncClient, name: str) -> None:
    async for event in kv_events(client, name):
        blocks = cached[event.engine][event.dp_rank]
        match event:
            case Stored(medium="GPU"):
                blocks.update((event.group, block) for block in event.hashes)
            case Removed(medium="GPU"):
                blocks.difference_update((event.group, block) for block in event.hashes)
            case Cleared() | Gap():
                blocks.clear()


def cached_tokens(view: View, tokens: list[int], salt: str | None) -> int:
    with contextlib.suppress(CannotHash):
        if kv := view.kv:
            prompt = [(kv.main_group, block) for block in block_hashes(kv, tokens, salt)]
            ranks = cached[view.name].values()
            hits = (len(list(itertools.takewhile(rank.__contains__, prompt))) for rank in ranks)
            return max(hits, default=0) * kv.event_block_size
    return 0


async def complete(request: web.Request) -> web.Response:
    body = await request.json()
    urls = {
        name: view.server.url
        for name, view in views.items()
        if view.phase == "ready" and view.server and view.server.url
    }
    if not urls:
        raise web.HTTPServiceUnavailable(text="no engine is ready")
    hits = {n: cached_tokens(views[n], body["prompt"], body.get("cache_salt")) for n in urls}
    name = max(hits, key=lambda name: (hits[name], -last_used[name]))
    last_used[name] = next(requests)
    async with ClientSession() as http, http.post(urls[name] + request.path, json=body) as answer:
        headers = {"X-Engine": name, "X-Cached-Tokens": str(hits[name])}
        headers["Content-Type"] = answer.content_type
        return web.Response(body=await answer.read(), status=answer.status, headers=headers)


async def main(name: str, port: str) -> None:
    app = web.Application()
    app.router.add_post("/v1/completions", complete)
    await (runner := web.AppRunner(app)).setup()
    await web.TCPSite(runner, "127.0.0.1", int(port)).start()

    async def watch(client: AsyncClient) -> None:
        async for view in client.watch(name, summary=True):
            views[view.name] = view

    async with AsyncClient() as client:
        await asyncio.gather(watch(client), index(client, name))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
