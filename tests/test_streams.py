"""The streams, on sockets that the tests write to. tests/engines has the engines' publishers."""

import asyncio
import contextlib
import json
import subprocess
from dataclasses import replace

import msgspec
import pytest
import zmq

from launchlink import (
    AsyncClient,
    CacheGroup,
    CannotHash,
    Conflict,
    EventSource,
    Hashing,
    InvalidInput,
    KvDescription,
    KvEvents,
    MetricsSource,
    Node,
    Phase,
    Server,
    View,
)
from launchlink.compare.events import check_events
from launchlink.streams import (
    Cleared,
    ForwardPass,
    Gap,
    Removed,
    Stored,
    Unreadable,
    block_hashes,
    fleet,
    forward_pass_metrics,
    kv_events,
    reader,
)
from launchlink.streams.decoding import events_of
from launchlink.testing import ScriptedEngine
from tests.commands import at_terminal, launchlink, terminal
from tests.streaming import Consumer, described
from tests.support import LAUNCHLINK, process, until


class Publisher:
    """It has no replay, and knows when somebody has subscribed."""

    def __init__(self, context, endpoint, hwm=0):
        self.source = EventSource(0, endpoint, local_only=True)
        self.socket = context.socket(zmq.XPUB)
        self.socket.sndhwm = hwm
        self.socket.bind(endpoint)

    def send(self, number, *events, payload=None):
        payload = payload or msgspec.msgpack.encode([0.0, events or [stored(number)], 0])
        self.socket.send_multipart([b"", number.to_bytes(8, "big"), payload])

    def subscribed(self):
        assert self.socket.poll(30_000)
        self.socket.recv()


def stored(*hashes, **more):
    return {"type": "BlockStored", "block_hashes": hashes, "block_size": 16, **more}


@pytest.fixture
def publisher(folder):
    context = zmq.Context()
    yield Publisher(context, f"ipc://{folder}/kv")
    context.destroy(0)


@contextlib.asynccontextmanager
async def consuming(client, publisher, **kv):
    with described(client, "a", publisher.source, **kv) as engine:
        async with AsyncClient() as own, Consumer(kv_events(own)) as consumer:
            joined = await consumer.next()
            assert (type(joined), joined.last) == (Gap, None), "what came before is not known"
            publisher.subscribed()
            consumer.seen.clear()
            consumer.engine = engine
            yield consumer


async def test_events_are_alike_whoever_sent_them(client, publisher):
    async with consuming(client, publisher) as consumer:
        bigrams = stored(-1, token_ids=[[5, 6], [6, 7]], medium="CPU_PINNED", engine="liar")
        whole = stored(b"x", parent_block_hash=b"w", group_idx=1, lora_name="l", newer=1)
        removed = {"type": "BlockRemoved", "block_hashes": [2**64 - 1], "medium": "GPU"}
        publisher.send(0, bigrams, {"type": "Newer"}, whole, removed, {"type": "AllBlocksCleared"})
        await consumer.next(lambda event: isinstance(event, Cleared))
    assert consumer.seen == [
        Stored(engine="a", hashes=[-1], tokens=[5, 6, 7], block_size=16, group=0, medium="CPU"),
        Stored(engine="a", hashes=[b"x"], parent=b"w", block_size=16, group=1, lora="l"),
        Removed(engine="a", hashes=[2**64 - 1], group=0, medium="GPU"),
        Cleared(engine="a"),
    ]


@pytest.mark.parametrize(
    "payload",
    [
        b"\xc1",
        b"\x91" * 100_000,
        *map(
            msgspec.msgpack.encode, [1, [], [0.0, 1], [0.0, [1]], [0.0, [{"type": "BlockStored"}]]]
        ),
        msgspec.msgpack.encode([0.0, [stored(1, token_ids=[[1, 2], 3])]]),
    ],
    ids=lambda payload: payload[:12].hex(),
)
async def test_a_malformed_frame_spoils_only_itself(client, publisher, payload):
    async with consuming(client, publisher) as consumer:
        publisher.send(0)
        publisher.socket.send(b"one frame")
        publisher.socket.send_multipart([b"", b"no number", b""])
        publisher.send(1, payload=payload)
        publisher.send(2)
        await consumer.through(2)
    assert [type(event) for event in consumer.seen] == [Stored, Gap, Stored]
    assert consumer.numbers == [0, 1, 2]


async def test_without_replay_each_loss_is_a_gap_and_so_is_a_possible_one(client, publisher):
    async with consuming(client, publisher) as consumer:
        for number in (3, 4, 9):
            publisher.send(number)
        await consumer.through(9)
        assert consumer.numbers == list(range(10))
        assert [(gap.first, gap.last) for gap in consumer.gaps] == [(0, 2), (5, 8)]

        context = publisher.socket.context
        publisher.socket.close(0)
        until(lambda: publisher.socket.closed)
        publisher = Publisher(context, publisher.source.endpoint)
        doubt = await consumer.next()
        assert (doubt.first, doubt.last, "dropped" in doubt.reason) == (10, None, True)

        publisher.subscribed()
        publisher.send(0)  # It has restarted, and its view does not say so.
        assert [type(await consumer.next()) for _ in range(2)] == [Cleared, Stored]


async def test_a_paused_consumer_leaves_the_batches_with_the_publisher(client, publisher, folder):
    publisher = Publisher(publisher.socket.context, f"ipc://{folder}/small", hwm=10)
    publisher.socket.sndtimeo, publisher.socket.xpub_nodrop = 500, True
    async with consuming(client, publisher) as consumer:
        sent, payload = 0, msgspec.msgpack.encode([0.0, [stored(1, token_ids=[2**20] * 2000)]])
        while sent < 10 * reader.QUEUE:
            try:
                publisher.send(sent, payload=payload)
            except zmq.Again:
                break
            sent += 1
            await asyncio.sleep(0)
        assert 0 < sent < 1.2 * reader.QUEUE
        await consumer.next(lambda event: len(consumer.seen) == sent)
    assert consumer.gaps == []


async def test_engines_are_followed_as_they_come_and_go(client, publisher, folder):
    other = Publisher(publisher.socket.context, f"ipc://{folder}/other")
    async with consuming(client, publisher) as consumer:
        with described(client, "b", replace(other.source, dp_rank=3)):
            await consumer.next()
            other.subscribed()
            other.send(0)
            assert ((event := await consumer.next()).engine, event.dp_rank) == ("b", 3)
            consumer.engine.standby()
            publisher.send(0)
            assert type(await consumer.next()) is Stored
        assert await consumer.next() == Cleared(engine="b", dp_rank=3)


def ready(*sources, host="", **kv):
    kv = KvDescription(16, 16, 8, "bfloat16", sources=sources, **kv)
    return View(name="a", incarnation="1", phase=Phase.READY, host=host, kv=kv)


async def given(*views):
    for view in views:
        yield view
        await asyncio.sleep(0.1)
    await asyncio.Event().wait()


@pytest.mark.parametrize(
    ("view", "reason"),
    [
        (ready(EventSource(0, "tcp://127.0.0.1:1"), host="other"), "only on the host other"),
        (ready(EventSource(0, "ipc:///no/such/socket")), "in its own container"),
        (ready(EventSource(0, "tcp://a b:1")), "cannot be dialled"),
        (ready(EventSource(0, "tcp://127.0.0.1:1")), "does not answer"),
        (ready(EventSource(0, "tcp://127.0.0.1:1", "", "tcp://127.0.0.1:1")), "for replay"),
        (ready(EventSource(0, "tcp://127.0.0.1:1", "", "tcp://a b:1")), "cannot be dialled"),
        (ready(outbound=(EventSource(0, "tcp://router:1"),)), "sends its events to tcp://router:1"),
        (ready(), "publishes no KV events"),
    ],
)
async def test_what_cannot_be_read_is_reported(view, reason, monkeypatch):
    monkeypatch.setattr(reader, "PATIENCE", 0.2)
    async with Consumer(events_of(given(view))) as consumer:
        assert isinstance(event := await consumer.next(), Unreadable)
    assert reason in event.reason


async def test_an_engine_that_stays_lost_is_cleared(publisher, monkeypatch):
    monkeypatch.setattr(fleet, "REVIVAL", 0.2)
    view = ready(publisher.source)
    async with Consumer(events_of(given(view, replace(view, phase=Phase.LOST)))) as consumer:
        await consumer.next(lambda event: isinstance(event, Cleared))


async def test_a_stream_ends_with_its_client(client):
    async with AsyncClient() as own:
        first = asyncio.create_task(anext(kv_events(own), "ended"))
        await own.list()
    assert await first == "ended"


async def test_metrics_begin_with_the_next_pass(client, publisher):
    def metrics(version=1):
        counts = {"scheduled_requests": {"num_decode_requests": 2}, "queued_requests": {}}
        return msgspec.msgpack.encode({"version": version, "wall_time": 0.5, **counts})

    with ScriptedEngine(client.declare("a", source="s").env) as engine:
        engine.resolve()
        engine._engine.ready(metrics=[MetricsSource(2, publisher.source.endpoint)])
        async with AsyncClient() as own, Consumer(forward_pass_metrics(own)) as consumer:
            first = asyncio.create_task(consumer.next())
            await asyncio.to_thread(publisher.subscribed)
            for number, version in ((7, 1), (9, 1), (10, 2)):
                publisher.send(number, payload=metrics(version))
            assert ((await first).dp_rank, (await first).scheduled.num_decode_requests) == (2, 2)
            await consumer.through(10)
    assert [type(event) for event in consumer.seen] == [ForwardPass, Gap, ForwardPass, Gap]
    assert consumer.numbers == [8, 10]


HYBRID = CacheGroup(0, "sliding_window", 4), CacheGroup(1, "full", 16)


@pytest.mark.parametrize(
    ("events", "message"),
    [
        ([stored(1, group_idx=0, block_size=4), stored(1, group_idx=1)], ""),
        ([stored(1, group_idx=1, block_size=0, medium="CPU"), stored(1, group_idx=1)], ""),
        ([stored(1, group_idx=1, block_size=4), stored(1, group_idx=1)], ""),
        ([stored(1, group_idx=1, block_size=32)], "carries blocks of 32, but the view says 16"),
        ([stored(1, 2, group_idx=1, block_size=8)], "carries blocks of 8"),
        ([{"type": "AllBlocksCleared"}], "stored no block in 3 s"),
    ],
)
def test_check_listens_to_the_group_that_routers_follow(client, publisher, events, message):
    check = [*LAUNCHLINK, "check", "a", "--events", "--timeout", "3" if "3 s" in message else "30"]
    with described(client, "a", publisher.source, groups=HYBRID), process(check) as checking:
        publisher.subscribed()
        publisher.send(0, *events)
        assert (message or "No findings") in checking.stdout.read()
        assert checking.wait() == bool(message)


def test_a_follower_needs_no_source():
    (finding,) = check_events([ready(), replace(ready(), name="b", node=Node(1))], 30)
    assert finding.engines == ("a",)
    assert "--kv-events" in finding.message


def test_the_command_prints_lines_or_a_table(client, publisher):
    with described(client, "a", publisher.source):
        with process([*LAUNCHLINK, "events", "a"], stderr=subprocess.STDOUT) as printing:
            publisher.subscribed()
            publisher.send(0, stored(b"x"))
            line = next(e for e in map(json.loads, printing.stdout) if e["type"] == "stored")
        assert (line["engine"], line["hashes"]) == ("a", [{"$bytes": "eA=="}])
        with terminal("events") as read:
            assert "BLOCKS STORED" in read("joined")


def test_list_shows_the_model_host_and_age(client):
    with ScriptedEngine(client.declare("a", source="s").env) as engine:
        engine.ready(server=Server("http://h:1", models=("smol", "s3://u:S3CRET99@h/m")))
        view = client.get("a")
        assert {"smol", view.host} < set(at_terminal("list").split())
        assert "S3CRET" not in launchlink("get", "a").stdout
        assert view.attached_at <= view.updated_at


def test_events_need_the_operators_consent(client):
    launch = client.declare("a", KvEvents(), source="s")
    with pytest.raises(Exception, match=r"tokens of prompts.*kv_events_config in LAUNCHLINK_ALLOW"):
        ScriptedEngine(launch.env).resolve()
    with ScriptedEngine({**launch.env, "LAUNCHLINK_ALLOW": "kv_events_config"}) as engine:
        engine.resolve()
    with pytest.raises(Conflict, match=r"kv_events\.port"):
        client.declare("a", KvEvents(port=5557), source="other")


@pytest.mark.parametrize("port", [0, 65535, "5557", True])
def test_a_port_is_a_port(port):
    with pytest.raises(InvalidInput):
        KvEvents(port=port)


@pytest.mark.parametrize(
    ("hashing", "asked", "error"),
    [
        (None, {}, CannotHash),
        (Hashing("newer", "sha256", 16, ""), {}, CannotHash),
        (Hashing("vllm", "newer", 16, ""), {}, CannotHash),
        (Hashing("sglang", "sha256", 16, "", namespaces=("newer",)), {}, CannotHash),
        (Hashing("vllm", "xxhash", 16, None), {}, CannotHash),
        *(
            (Hashing(scheme, "sha256", 16, ""), asked, error)
            for scheme in ("sglang", "vllm")
            for asked, error in [
                ({"lora": "unloaded"}, CannotHash),
                ({"group": 7}, CannotHash),
                *(({"tokens": bad}, InvalidInput) for bad in ("text", [-1], [1.5], [2**32])),
            ]
        ),
    ],
)
def test_block_hashes_never_guesses(hashing, asked, error):
    with pytest.raises(error):
        block_hashes(ready(hashing=hashing).kv, **{"tokens": [1] * 32, **asked})
