"""Rolls a change through two engines, meets a bad change, and restores the last good one.

python examples/rollout.py GOOD BAD COMMAND...   GOOD and BAD are page sizes. {n} is 0 or 1.
"""

import asyncio
import sys
from contextlib import AsyncExitStack

from launchlink import AsyncClient, AsyncEngineProcess, DeclarationChange, EngineEnded, require


async def roll_out(client: AsyncClient, stack: AsyncExitStack, good: int, bad: int) -> None:
    engines: dict[str, AsyncEngineProcess] = {}

    async def restart(name: str) -> None:
        if name in engines:
            await engines[name].stop()
        command = [word.replace("{n}", name[-1]) for word in sys.argv[3:]]
        engines[name] = await stack.enter_async_context(client.start(name, command))
        view = await engines[name].ready(timeout=600)
        print(f"{name} serves with page_size {view['page_size']}")

    async def restart_what_is_behind() -> None:
        for view in await client.list("prod"):  # One at a time, so that the other serves.
            if view.name in engines and (view.stale or not view.phase.live):
                await restart(view.name)
        await client.ready_under("prod", 2, current=True, timeout=60)

    async def declare(name: str, size: int) -> None:
        await client.declare(name, require(page_size=size), source="rollout", next_start=True)

    await asyncio.gather(restart("prod/0"), restart("prod/1"))
    await declare("prod/0", good)  # The canary.
    await restart_what_is_behind()
    await declare("prod", good)  # The canary has that value, so only the other is stale.
    await client.withdraw("prod/0", source="rollout")
    await restart_what_is_behind()
    try:
        await declare("prod", bad)
        await restart_what_is_behind()
    except EngineEnded as ended:
        print(f"going back, since {ended}")
        *_, last = (c for c in await client.history("prod") if isinstance(c, DeclarationChange))
        assert last.replaced
        await client.declare(last.replaced, next_start=True)
        await restart_what_is_behind()


async def main() -> None:
    async with AsyncClient() as client, AsyncExitStack() as stack:
        await roll_out(client, stack, int(sys.argv[1]), int(sys.argv[2]))


if __name__ == "__main__":
    asyncio.run(main())
