"""What the tests of the streams share."""

import asyncio
import contextlib

from launchlink import AsyncClient, KvDescription
from launchlink.streams import Gap, Stored, forward_pass_metrics, kv_events
from launchlink.testing import ScriptedEngine
from tests.support import PATIENCE


@contextlib.contextmanager
def described(client, name, *sources, **kv):
    """An engine whose view has these sources."""
    with ScriptedEngine(client.declare(name, source="test").env) as engine:
        engine.ready(KvDescription(16, 16, 8, "bfloat16", sources=sources, **kv))
        yield engine


class Consumer:
    """Reads a stream only while a test waits for something, so it is paused in between."""

    def __init__(self, stream):
        self.seen = []
        self._stream = stream

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        await self._stream.aclose()

    async def next(self, wanted=lambda event: True):
        async def read():
            while True:
                self.seen.append(await anext(self._stream))
                if wanted(self.seen[-1]):
                    return self.seen[-1]

        return await asyncio.wait_for(read(), PATIENCE)

    async def through(self, number):
        """For publishers whose batch N stores the one hash N."""
        await self.next(lambda event: number in numbers_in(event))

    @property
    def numbers(self):
        return [number for event in self.seen for number in numbers_in(event)]

    @property
    def gaps(self):
        return [event for event in self.seen if isinstance(event, Gap)]


def numbers_in(event):
    if isinstance(event, Gap) and event.last is not None:
        return range(event.first, event.last + 1)
    return event.hashes if isinstance(event, Stored) else []


def caught_up(address, name, hashes, group=0):
    """Subscribes only now. Gives the events up to where all of these hashes have been stored."""

    async def read():
        missing = set(hashes)
        assert missing
        async with AsyncClient(address) as client, Consumer(kv_events(client, name)) as consumer:
            while missing:
                missing -= set(
                    (
                        await consumer.next(lambda e: isinstance(e, Stored) and e.group == group)
                    ).hashes
                )
            assert consumer.gaps == []
            return consumer.seen

    return asyncio.run(read())


def first_busy_pass(address, name, stir):
    """Calls `stir` until a forward pass of it has arrived."""

    async def read():
        async with (
            AsyncClient(address) as own,
            Consumer(forward_pass_metrics(own, name)) as consumer,
        ):
            while not (metrics := await consumer.next()).wall_time:
                await asyncio.to_thread(stir)
            return metrics

    return asyncio.run(read())
