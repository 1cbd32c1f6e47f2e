"""The KV description for hardware that is not here. test_boot_kv.py has what a CPU can boot."""

import json

import pytest

from tests.engines.shapes import EAGLE, KV, SHAPES

NODES = "--nnodes 2 --dist-init-addr 127.0.0.1:5000 --node-rank"


def ports(view):
    assert view["phase"] == "resolved", view["reason"]
    return {s["dp_rank"]: int(s["endpoint"].rpartition(":")[2]) for s in view["kv"]["sources"]}


def test_decode_context_parallelism_widens_events_and_the_count_only_once(plan):
    flags = f"--attention-backend flashmla --page-size 64 --tp-size 8 --dcp-size 2 {KV}"
    view = plan("h100", "deepseek-v3", flags, beside_dynamo=True)
    assert (view["kv"]["page_size"], view["kv"]["event_block_size"]) == (64, 128)
    assert view["dynamo"]["blocks"] == [64, 32]


def test_a_sliding_window_cache_is_not_widened(plan):
    view = plan(
        "h100", "gpt-oss", "--tp-size 16 --dcp-size 2 --page-size 64 --attention-backend triton"
    )
    assert view["kv"]["event_block_size"] == 64, view["reason"]


@pytest.mark.parametrize(
    ("algorithm", "bigram"), [("EAGLE", True), ("EAGLE3", True), ("NEXTN", True), ("NGRAM", False)]
)
def test_eagle_keys_blocks_by_bigrams(plan, algorithm, bigram):
    draft = f"--speculative-draft-model-path MODEL {EAGLE}" if bigram else ""
    view = plan("h100", "llama", f"--speculative-algorithm {algorithm} {draft}")
    assert view["kv"]["bigram"] is bigram


@pytest.mark.parametrize(
    ("model", "flags", "expected"),
    [
        ("llama", "--dp-size 2 --tp-size 2", {0: 5557, 1: 5558}),
        ("llama", f"--tp-size 16 {NODES} 0", {0: 5557}),
        ("llama", f"--tp-size 16 {NODES} 1", {}),
        (
            "deepseek-v3",
            f"--tp-size 16 ATTENTION_DP=8 {NODES} 1",
            {r: 5557 + r for r in range(4, 8)},
        ),
        # The second stage of a pipeline publishes nothing, though Dynamo 1.6.1 subscribes there.
        ("deepseek-v3", f"--tp-size 8 --pp-size 2 ATTENTION_DP=4 {NODES} 1", {}),
    ],
)
def test_each_local_rank_has_one_source(plan, model, flags, expected):
    assert ports(plan("h100", model, f"{flags} {KV}")) == expected


def events(**config):
    return "--kv-events-config " + json.dumps({"publisher": "zmq", **config}, separators=",:")


@pytest.mark.parametrize("wildcard", ["*", "0.0.0.0", "[::]"])
def test_a_wildcard_becomes_a_host(plan, version, wildcard):
    flags = events(endpoint=f"tcp://{wildcard}:5557", replay_endpoint="tcp://*:6000", topic="kv")
    assert plan("h100", "llama", f"--dp-size 2 {flags}")["kv"]["sources"][1] == {
        "dp_rank": 1,
        "endpoint": "tcp://engine.invalid:5558",
        "topic": "kv",
        "replay_endpoint": "tcp://engine.invalid:6001",
        "local_only": False,
        "format": "sglang",
        "replay_batches": 10_000,
        "replay_omits_topic": version in ("0.5.20", "0.5.21"),
    }


@pytest.mark.parametrize(
    ("config", "notice"),
    [
        ({"endpoint": "inproc://kv"}, "only inside the scheduler"),
        ({"publisher": "null"}, 'not "zmq"'),
    ],
)
def test_what_cannot_be_dialled_is_no_source_and_the_view_says_why(plan, config, notice):
    view = plan("h100", "llama", events(**config))
    assert view["kv"]["sources"] == []
    assert notice in view["notices"][0]


def test_a_rank_that_connects_out_is_described_as_it_is(plan):
    view = plan("h100", "llama", events(endpoint="tcp://router:5557", topic="kv@pod"))
    (outbound,) = view["kv"]["outbound"]
    assert (outbound["endpoint"], outbound["topic"]) == ("tcp://router:5557", "kv@pod")
    assert (view["kv"]["sources"], view["notices"]) == ([], [])


def test_over_the_probes_shapes_dynamos_arithmetic_differs_only_under_dcp(plan):
    compared = 0
    for gpu, model, flags in SHAPES:
        view = plan(gpu, model, flags, beside_dynamo=True)
        if not view["kv"]:
            continue
        compared += 1
        dynamo, fields = view["dynamo"], view["fields"]
        assert dynamo["block"] == view["kv"]["event_block_size"], flags
        assert dynamo["ranks"] == list(ports(view)), flags
        assert dynamo["dp_size"][0] == dynamo["dp_size"][1], flags
        assert dynamo["blocks"][0] == dynamo["blocks"][1] * fields["dcp_size"], flags
        assert dynamo["role"] == fields["disaggregation_mode"].replace("null", "aggregated")
    assert compared >= 62
