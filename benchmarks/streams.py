"""The streams against a bare loop, and `block_hashes` against each engine's own function."""

import asyncio
import contextlib
import multiprocessing
import sys
import tempfile
import time
from pathlib import Path

import msgspec
import zmq

from launchlink import AsyncClient, Client, EventSource
from launchlink.streams import Stored, kv_events
from launchlink.testing import embedded_service
from tests.engines import harness
from tests.streaming import described

BATCHES = 100_000
_STORED = {
    "type": "BlockStored",
    "block_hashes": [2**63 + n for n in range(4)],
    "parent_block_hash": 2**63,
    "token_ids": list(range(1000, 1064)),
    "block_size": 16,
    "lora_id": None,
    "medium": "GPU",
}
_REMOVED = {"type": "BlockRemoved", "block_hashes": _STORED["block_hashes"], "medium": "GPU"}


def events(turn):
    found = {}
    for count, label in ((1, "1 socket"), (100, "100 sockets")):
        sides = [_ours, _bare][:: -1 if turn % 2 else 1]
        rates = {side: _rate(side, count) for side in sides}
        found[f"KV events a second, from {label}"] = rates[_ours], rates[_bare]
    return found


def _rate(read, count):
    with tempfile.TemporaryDirectory() as folder:
        endpoints = [f"ipc://{folder}/{rank}" for rank in range(count)]
        spawn = multiprocessing.get_context("spawn")
        bound, sent = spawn.Event(), spawn.Event()
        publisher = spawn.Process(target=_publish, args=(endpoints, bound, sent))
        publisher.start()
        try:
            bound.wait()
            return 2 * BATCHES / read(endpoints, sent)
        finally:
            publisher.kill()
            publisher.join()


def _publish(endpoints, bound, sent):
    """Queues every batch before the clock starts, so that only the reader is measured."""
    context, payload = zmq.Context(), msgspec.msgpack.encode([0.0, [_STORED, _REMOVED], 0])
    sockets = [context.socket(zmq.XPUB) for _ in endpoints]
    for socket, endpoint in zip(sockets, endpoints, strict=True):
        socket.sndhwm = 0
        socket.bind(endpoint)
    bound.set()
    for socket in sockets:
        socket.recv()
    for number in range(BATCHES // len(sockets)):
        for socket in sockets:
            socket.send_multipart([b"", number.to_bytes(8, "big"), payload])
    sent.set()
    time.sleep(600)


def _bare(endpoints, sent):
    with zmq.Context() as context, context.socket(zmq.SUB) as socket:
        socket.subscribe(b"")
        for endpoint in endpoints:
            socket.connect(endpoint)
        sent.wait()
        decode, start = msgspec.msgpack.Decoder().decode, time.perf_counter()
        for _ in range(BATCHES):
            for _event in decode(socket.recv_multipart()[2])[1]:
                pass
        return time.perf_counter() - start


def _ours(endpoints, sent):
    async def read(address):
        async with AsyncClient(address) as client, contextlib.aclosing(kv_events(client)) as stream:
            while type(await anext(stream)) is not Stored:
                pass
            sent.wait()
            left, start = BATCHES - 1, time.perf_counter()
            async for event in stream:
                if type(event) is Stored and not (left := left - 1):
                    break
            return time.perf_counter() - start

    sources = [EventSource(rank, endpoint) for rank, endpoint in enumerate(endpoints)]
    with embedded_service() as address, Client(address) as client, described(client, "a", *sources):
        return asyncio.run(read(address))


def hashes():
    found = {}
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for kind, label, python, env in (
            ("sglang", "SGLang", sys.executable, harness.environment(harness.VERSIONS[-1], folder)),
            (
                "vllm",
                "vLLM",
                harness.VLLM_PYTHON,
                harness.vllm_environment(harness.VLLM_VERSIONS[-1], folder),
            ),
        ):
            with harness.answering(
                [python, "-m", "benchmarks.hashing", kind], env, folder / "log"
            ) as ask:
                found[f"Hashes of 32,000 tokens, as {label}"] = tuple(ask())
    return found
