"""Passes an engine's batches on to Dynamo's publishers, whole and in order.

Dynamo's own subscriber asks for no replay. It does know multimodal input, salts and cache groups,
so it still decodes each batch, from a private socket that this module fills.
"""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import logging
import tempfile
import time
from collections.abc import AsyncIterator, Mapping
from dataclasses import replace

import msgspec
import zmq
import zmq.asyncio

from launchlink.model.kv import EventSource
from launchlink.model.view import View
from launchlink.streams import Gap, offers
from launchlink.streams.fleet import follow

log = logging.getLogger("launchlink")


@contextlib.asynccontextmanager
async def relaying(view: View) -> AsyncIterator[View]:
    """Gives the view with this relay's sockets in place of the engine's."""
    assert view.kv
    with (
        tempfile.TemporaryDirectory(prefix="launchlink-") as folder,
        zmq.asyncio.Context() as context,
        contextlib.ExitStack() as opened,
    ):
        sources, sockets = [], {}
        for rank in sorted(source.dp_rank for source in view.kv.sources):
            sources.append(EventSource(rank, f"ipc://{folder}/{rank}"))
            socket = sockets[rank] = opened.enter_context(context.socket(zmq.XPUB))
            socket.linger, socket.xpub_nodrop = 0, True
            socket.bind(sources[-1].endpoint)
        task = asyncio.create_task(_relay(view, sockets))
        try:
            yield replace(view, kv=replace(view.kv, sources=tuple(sources)))
        finally:
            task.cancel()
            await asyncio.wait([task])


async def _relay(view: View, sockets: Mapping[int, zmq.asyncio.Socket]) -> None:
    async def only_this_view() -> AsyncIterator[View]:
        yield view
        await asyncio.Event().wait()

    for socket in sockets.values():
        await socket.recv()  # Dynamo has subscribed.
    numbers = {rank: itertools.count() for rank in sockets}
    async with contextlib.aclosing(follow(only_this_view(), offers.of_events)) as turns:
        async for _, rank, items in turns:
            for item in items:
                if isinstance(item, Gap):
                    log.warning("launchlink: rank %d of %s: %s", rank, view.name, item.reason)
                if rank not in sockets or (isinstance(item, Gap) and item.last is None):
                    continue
                # Otherwise, after a loss, the router would keep blocks that the engine has evicted.
                payload = item[1] if isinstance(item, tuple) else _cleared(rank)
                await _send(sockets[rank], [b"", next(numbers[rank]).to_bytes(8, "big"), payload])


async def _send(socket: zmq.asyncio.Socket, frames: list[bytes]) -> None:
    """An XPUB socket polls as writable even when it is full."""
    while True:
        with contextlib.suppress(zmq.Again):
            await socket.send_multipart(frames, zmq.NOBLOCK)
            return
        await asyncio.sleep(0.01)


def _cleared(rank: int) -> bytes:
    return msgspec.msgpack.encode([time.time(), [{"type": "AllBlocksCleared"}], rank])
