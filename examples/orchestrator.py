"""An orchestrator: one declaration for a fleet, a narrower one for its canary."""

import asyncio
import os
import sys
from pathlib import Path

from launchlink import AsyncClient, ForwardPassMetrics, prefer, require

ENGINE = [sys.executable, str(Path(__file__).with_name("engine.py"))]


async def main() -> None:
    async with AsyncClient() as client:
        fleet = await client.declare(
            "prod/decode",
            ForwardPassMetrics(),
            require(page_size=64),
            prefer(max_total_tokens=8192),
            source="planner",
        )
        canary = await client.declare("prod/decode/canary", require(page_size=32), source="planner")

        engines = []
        try:
            for pod in ("pod-0", "pod-1", "canary"):
                # As in a pod template: one environment for all, and the name filled in by each.
                name = {"LAUNCHLINK_ENGINE": "prod/decode/{POD_NAME}", "POD_NAME": pod}
                environment = {**os.environ, **fleet.env, **name}
                engines.append(await asyncio.create_subprocess_exec(*ENGINE, env=environment))
            for view in await fleet.ready_under(len(engines), timeout=60):
                assert view.kv
                print(f"{view.name}: page_size {view.kv.page_size}, {view.kv.total_blocks} blocks")
        finally:
            for engine in engines:
                engine.terminate()
                await engine.wait()
            await canary.withdraw()
            await fleet.withdraw()


if __name__ == "__main__":
    asyncio.run(main())
