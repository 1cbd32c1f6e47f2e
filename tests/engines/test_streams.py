"""The streams against each release's own publisher and hash functions.

`make test-releases` runs this file on every release. Else it takes the oldest and the newest.
"""

import contextlib
import sys
from dataclasses import replace

import pytest
import zmq
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from launchlink import AsyncClient, EventSource, Hashing, KvDescription, LoraKey
from launchlink.streams import Stored, block_hashes, kv_events
from tests.engines import harness, releases
from tests.faults.proxy import Proxy
from tests.streaming import Consumer, described
from tests.support import until


@pytest.fixture(
    scope="module",
    params=releases.ENDS_OR_ALL,
    ids="-".join,
)
def real(request, tmp_path_factory):
    (kind, release), folder = request.param, tmp_path_factory.mktemp("publishing")
    python, environment = {
        "sglang": (sys.executable, harness.environment),
        "vllm": (harness.VLLM_PYTHON, harness.vllm_environment),
    }[kind]
    command = [python, "-m", "tests.engines.publishing", kind]
    with harness.answering(command, environment(release, folder), folder / "log") as ask:
        ask.kind = kind
        yield ask


@pytest.fixture
def following(real, client, folder):
    """Starts the publisher behind proxies, and gives a consumer that has read nothing yet."""

    @contextlib.asynccontextmanager
    async def following(**options):
        ends = {"endpoint": f"ipc://{folder}/kv", "replay_endpoint": f"ipc://{folder}/replay"}
        real(do="start", topic="kv", **ends, **options)
        live, replay = Proxy(f"unix:{folder}/kv"), Proxy(f"unix:{folder}/replay")
        source = EventSource(0, f"tcp://{live.address}", "kv", f"tcp://{replay.address}")
        with contextlib.closing(live), contextlib.closing(replay), described(client, "a", source):
            async with AsyncClient() as own, Consumer(kv_events(own)) as consumer:
                consumer.live, consumer.replay = live, replay
                yield consumer
        real(do="stop")

    return following


async def test_a_late_reader_that_pauses_gets_the_whole_buffer(real, following):
    async with following() as consumer:
        real(do="publish", count=10_000, tokens=400)
        await consumer.through(0)
        real(do="publish", count=1)  # The publisher sends this after its replay, or drops that.
        await consumer.through(10_000)
    assert (consumer.numbers, consumer.gaps) == (list(range(10_001)), [])


async def test_dropped_connections_lose_nothing_even_at_the_end(real, following):
    async with following(hwm=50) as consumer:
        for turn in range(1, 6):
            real(do="publish", count=1000, tokens=400)
            await consumer.through(1000 * turn - 900)
            consumer.live.cut()
            consumer.replay.cut()
        await consumer.through(4999)
        with consumer.live.half_open():
            real(do="publish", count=3)
            await consumer.through(5002)
        real(do="publish", count=1)
        await consumer.through(5003)
    assert (consumer.numbers, consumer.gaps) == (list(range(5004)), [])


async def test_what_an_overrun_buffer_has_lost_lies_in_a_gap(real, following):
    async with following(buffer_steps=100, hwm=50) as consumer:
        real(do="publish", count=300)
        await consumer.through(299)
        assert [(gap.first, gap.last) for gap in consumer.gaps] == [(0, 199)]
        real(do="publish", count=6000, tokens=2000)
        await consumer.through(6299)
    assert consumer.numbers == list(range(6300))
    assert len(consumer.gaps) > 1
    assert all(isinstance(event, Stored) for event in consumer.seen[-100:])


def test_the_view_says_which_frames_a_replay_has(real, folder):
    ends = {"endpoint": f"ipc://{folder}/kv", "replay_endpoint": f"ipc://{folder}/replay"}
    stated = real(do="start", topic="kv", **ends)["replay_omits_topic"]
    real(do="publish", count=1)
    with zmq.Context() as context, context.socket(zmq.DEALER) as dealer:
        dealer.connect(ends["replay_endpoint"])
        dealer.send_multipart([b"", bytes(8)])
        until(lambda: dealer.poll(10))
        assert (b"kv" not in dealer.recv_multipart()) == stated
    real(do="stop")


WORDS = st.sampled_from(["a", "lora", "cache_salt", "/models/ü"]) | st.text(min_size=1, max_size=9)
PROMPTS = {
    "tokens": st.integers(1, 150).flatmap(
        lambda n: st.lists(st.integers(0, 250_000), min_size=n, max_size=n)
    ),
    "salt": st.none() | st.just("") | WORDS,
    "size": st.sampled_from([1, 4, 48]),
}
CASES = {
    "sglang": st.fixed_dictionaries(
        {
            **PROMPTS,
            "lora": st.none() | st.tuples(WORDS, st.uuids().map(lambda id: id.hex)),
            "bigram": st.booleans(),
            "dynamo": st.booleans(),
        }
    ),
    "vllm": st.fixed_dictionaries(
        {
            **PROMPTS,
            "lora": st.none() | st.tuples(WORDS, WORDS),
            "size": st.sampled_from([4, 12, 48]),
            "unit": st.sampled_from([1, 4]),
            "algorithm": st.sampled_from(["sha256", "sha256_cbor", "xxhash", "xxhash_cbor"]),
            "lookahead": st.integers(0, 3),
            "env": st.fixed_dictionaries(
                {},
                optional={
                    "PYTHONHASHSEED": st.sampled_from(["0", "42", "random"]),
                    "VLLM_KV_EVENTS_USE_INT_BLOCK_HASHES": st.sampled_from("01"),
                },
            ),
        }
    ),
}


@settings(max_examples=200, suppress_health_check=list(HealthCheck))
@given(data=st.data())
def test_block_hashes_are_the_engines_own(real, data):
    case = data.draw(CASES[real.kind])
    theirs = real(do=f"{real.kind}_hashes", **case)
    hashing, lora = Hashing(**theirs["hashing"]), case["lora"]
    if "xxhash" in hashing.algorithm and "PYTHONHASHSEED" not in case["env"]:
        assert hashing.seed is None
        return
    hashing = replace(hashing, lora_keys=(LoraKey(*lora),) if lora else ())
    size = case["size"]
    kv = KvDescription(size, size, 1, "bfloat16", case.get("bigram", False), hashing=hashing)
    ours = block_hashes(kv, case["tokens"], case["salt"], lora and lora[0])
    assert [h.hex() if isinstance(h, bytes) else h for h in ours] == theirs["hashes"]
