"""diff and check, on made-up views. tests/engines has them on SGLang's."""

import io
import json
import math
import subprocess
import sys
from dataclasses import replace
from functools import partial

import pytest
from hypothesis import given

from launchlink import Capacity, EventSource, InvalidInput, KvDescription, Phase, View, require
from launchlink.cli.json_files import documents
from launchlink.compare import check, diff, view_from_json
from launchlink.model.resolution import Entry
from launchlink.model.values import same, to_json
from launchlink.model.view_json import value_from_json
from launchlink.testing import ScriptedEngine
from tests.commands import as_json, launchlink
from tests.model.test_values import values
from tests.support import LAUNCHLINK

BASE = {"served_model_name": "m", "page_size": 64, "kv_cache_dtype": "auto", "random_seed": 1}
BASE |= {
    "disaggregation_mode": "null",
    "tp_size": 1,
    "pp_size": 1,
    "dcp_size": 1,
    "attn_cp_size": 1,
}
NODE = {"nnodes": 2, "dist_init_addr": "leader:5000", "max_running_requests": 64}


def view(name, *, kind="sglang", dtype="bfloat16", bigram=False, events=(), host="h", **changed):
    fields = BASE | changed
    size = fields["page_size"]
    kv = KvDescription(size, size * fields["dcp_size"], 8, dtype, bigram, tuple(events))
    return View(
        name=name, kind=kind, phase=Phase.READY, host=host, kv=kv, fields=fields, raw=fields
    )


def vllm(name, role=None, *, connector="NixlConnector", size=64, **changed):
    transfer = role and {"kv_connector": connector, "kv_role": role, "engine_id": name}
    fields = {"served_model_name": "m", "model": "/m", "kv_transfer_config": transfer}
    fields |= {"dtype": "bfloat16", "kv_cache_dtype": "auto"}
    fields |= {"disable_hybrid_kv_cache_manager": False, **changed}
    return replace(view(name, kind="vllm", page_size=size), fields=fields, raw=fields)


def found(*views, **options):
    return [(finding.rule, finding.field) for finding in check(views, **options)]


@pytest.mark.parametrize(
    ("prefill", "decode", "fields"),
    [
        ({"page_size": 32}, {}, ["page_size"]),
        ({"page_size": 32, "served_model_name": "/other/path"}, {}, ["page_size"]),
        ({"kv_cache_dtype": "fp8_e4m3", "dtype": "float8_e4m3fn"}, {}, ["kv_cache_dtype"]),
        ({"kv_cache_dtype": "bfloat16"}, {}, ["kv_cache_dtype"]),
        ({"dtype": "float16"}, {}, ["kv.dtype"]),
        ({"kv_cache_dtype": "fp8_e4m3", "dtype": "float8_e4m3fn"}, {"dtype": "float8_e4m3fn"}, []),
        ({"tp_size": 8}, {"tp_size": 2}, []),
        (
            {"tp_size": 8, "enable_kv_cache_sharding": True},
            {"tp_size": 4},
            ["the attention TP size"],
        ),
        ({"pp_size": 4}, {}, []),
        ({"pp_size": 4}, {"pp_size": 2}, ["pp_size"]),
        ({}, {"dcp_size": 2}, []),
        ({"attn_cp_size": 2}, {"dcp_size": 2}, ["attn_cp_size"]),
        ({}, {"speculative_algorithm": "EAGLE", "bigram": True}, []),
        ({}, {"speculative_algorithm": "DFLASH"}, ["speculative_algorithm"]),
    ],
)
def test_prefill_against_decode(prefill, decode, fields):
    pair = (
        view("p", disaggregation_mode="prefill", **prefill),
        view("d", disaggregation_mode="decode", **decode),
    )
    assert found(*pair) == [("prefill-decode", key) for key in fields]
    assert found(*(replace(half, kind="other") for half in pair)) == []


@pytest.mark.parametrize(
    ("both", "decode", "fields"),
    [
        ({}, {"size": 32}, []),
        ({}, {"dtype": "float16"}, ["dtype"]),
        ({}, {"connector": "Other"}, ["the connector"]),
        ({}, {"model": "/copy"}, ["model"]),
        ({"connector": "Other"}, {"model": "/copy"}, []),
    ],
)
def test_vllms_prefill_against_its_decode(both, decode, fields):
    pair = vllm("p", "kv_producer", **both), vllm("d", "kv_consumer", **both, **decode)
    assert found(*pair) == [("prefill-decode", key) for key in fields]
    assert found(*(replace(half, kind="other") for half in pair)) == []


def test_two_models_are_not_compared_and_a_fleet_gives_each_finding_once():
    def pair(model, size, count):
        return [
            view(
                f"{model}/{mode}/{n}",
                served_model_name=model,
                page_size=s,
                disaggregation_mode=mode,
            )
            for mode, s in (("prefill", size), ("decode", 16))
            for n in range(count)
        ]

    (finding,) = check([*pair("good", 16, 1), *pair("bad", 32, 50)])
    assert (
        "32 on bad/prefill/0, bad/prefill/1, bad/prefill/2 and 47 more but 16 on" in finding.message
    )
    assert len(finding.engines) == 100


def test_a_decode_that_no_prefill_serves_is_not_passed_over():
    pair = view("p", disaggregation_mode="prefill"), view("d", disaggregation_mode="decode")
    (finding,) = check([*pair, view("odd", disaggregation_mode="decode", served_model_name="x")])
    assert finding.engines == ("odd",)


def test_nodes_may_differ_in_placement_and_in_nothing_else():
    def node(rank, **changed):
        events = json.dumps({"publisher": "zmq", "endpoint": f"tcp://*:{5557 + rank}"})
        placed = dict.fromkeys(
            ["node_rank", "base_gpu_id", "port", "nccl_port", "random_seed"], rank
        )
        return view(
            f"n{rank}", **NODE | placed | changed, numa_node=[rank], kv_events_config=events
        )

    assert found(node(0), node(1)) == []
    (finding,) = check([node(0), node(1, max_running_requests=32)])
    assert (finding.field, finding.values) == ("max_running_requests", {"n0": 64, "n1": 32})
    assert found(node(0), node(1, node_rank=0)) == [("nodes", "node_rank")]
    assert found(node(0), node(1, dist_init_addr="other:5000", max_running_requests=32)) == []


def test_workers_of_one_model_must_hash_alike_and_like_their_router():
    assert found(view("a"), view("b", dcp_size=2)) == [("hashing", "event_block_size")]
    assert found(view("a"), view("b", page_size=32, dcp_size=2)) == []
    assert found(view("a"), view("b", bigram=True)) == [("hashing", "bigram")]
    assert found(view("a"), view("b", page_size=1, served_model_name="other")) == []
    heard = partial(view, "a", events=[EventSource(0, "tcp://h:1")])
    assert found(heard(), block_size=64) == []
    assert found(heard(dcp_size=2), block_size=64) == [("router", "event_block_size")]
    assert found(view("a"), block_size=64) == [("router", "")]


def test_vllms_nodes_meet_at_an_address_and_a_port():
    def node(rank, **changed):
        placed = {"nnodes": 2, "master_addr": "leader", "master_port": 1, "node_rank": rank}
        return vllm(f"n{rank}", **placed | changed, compilation_config={"cache_dir": f"/{rank}"})

    assert found(node(0), node(1)) == []
    assert found(node(0), node(1, dtype="float16")) == [("nodes", "dtype")]
    assert found(node(0), node(1, dtype="float16", master_port=2)) == []


def test_sglang_and_vllm_workers_of_one_model_must_hash_alike():
    assert found(view("a"), vllm("b")) == []
    assert found(view("a"), vllm("b", size=16)) == [("hashing", "event_block_size")]
    a = view("a", events=[EventSource(0, "tcp://a:1")], kv_events_config='{"format": "new"}')
    b = replace(vllm("b"), kv=view("b", events=[EventSource(0, "tcp://b:1")]).kv)
    assert found(a, b) == [("hashing", "the event format")]


def test_an_unknown_kind_gets_no_other_engines_rules():
    other = partial(view, kind="other")
    assert found(other("a", **NODE, node_rank=0), other("b", **NODE, node_rank=0, x=1)) == []
    assert found(other("a"), other("b", page_size=1), view("c", page_size=2)) == []
    pair = view("p", disaggregation_mode="prefill"), view("d", disaggregation_mode="decode")
    assert found(*pair, replace(other("odd"), capacity=Capacity(8, 1, 1, role="decode"))) == []


@pytest.mark.parametrize(
    ("names", "changed", "compared"),
    [
        (["prod/0", "prod/1"], {}, True),
        (["prod/pod-9", "prod/pod-10"], {}, True),
        (["prod/llama", "prod/qwen"], {}, False),
        (["prod/llama2", "prod/llama3"], {}, False),
        (["llama/0", "qwen/1"], {}, False),
        (["prod/0", "prod/1"], {"kind": "third"}, False),
        (["prod/0", "prod/1"], {"capacity": Capacity(16, 1, 1)}, False),
        (["prod/0", "prod/1"], {"capacity": Capacity(8, 1, 1, role="decode")}, False),
    ],
)
def test_replicas_of_an_unknown_kind_must_hash_alike(names, changed, compared):
    a, b = (
        replace(view(name, kind="other", page_size=size), capacity=Capacity(8, 1, 1))
        for name, size in zip(names, (16, 32), strict=True)
    )
    assert found(a, replace(b, **changed)) == [("hashing", "event_block_size")] * compared


def test_an_unknown_kind_is_checked_for_its_ports_and_its_router():
    other = partial(view, kind="other", events=[EventSource(0, "tcp://h:1")])
    assert found(other("a"), other("b")) == [("ports", "")]
    assert found(other("a"), block_size=1) == [("router", "event_block_size")]


def test_an_installed_adapter_brings_its_rules_and_no_engine_is_imported(folder):
    files = {
        "mine.py": "from launchlink.adapters import Rules, Support\n"
        "class Mine(Rules): per_process_fields = 'slot'\n"
        "SUPPORT = Support(rules=Mine())",
        "mine-1.dist-info/METADATA": "Name: mine\nVersion: 1",
        "mine-1.dist-info/entry_points.txt": "[launchlink.adapters]\nmine = mine:SUPPORT",
        **{f"{engine}.py": "raise SystemExit('imported')" for engine in ("sglang", "vllm")},
        **{
            f"{n}.json": json.dumps(view("a", kind="mine", slot=n, port=n).to_json())
            for n in (0, 1)
        },
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    # With -m, Python looks for packages in the working directory too.
    command = [sys.executable, "-m", "launchlink", "diff", "0.json", "1.json", "--json"]
    shown = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert shown.stderr == ""
    assert [difference["field"] for difference in json.loads(shown.stdout)] == ["port"]


def test_colliding_ports():
    local = [EventSource(0, "ipc:///tmp/kv", local_only=True)]
    assert found(view("a", events=local), view("b", events=local)) == [("ports", "")]
    assert found(view("a", events=local), view("b", events=local, host="other")) == []
    ranks = [EventSource(r, f"tcp://h:{5557 + r}", "", f"tcp://h:{5558 + r}") for r in (0, 1)]
    (finding,) = check([view("a", events=ranks)])
    assert (
        finding.message
        == "tcp://h:5558 is the endpoint of a's replay of rank 0 and a's events of rank 1"
    )
    plans = [replace(view(name, events=ranks[:1]), plan=True) for name in "ab"]
    assert found(*plans) == []


def test_stale_engines_and_lost_requirements(client):
    client.declare("prod", require(page_size=8), source="s")
    with ScriptedEngine(
        client.declare("prod/canary", require(page_size=4), source="s").env
    ) as engine:
        engine.ready()
        assert as_json("check") == {
            "ok": True,
            "engines": ["prod/canary"],
            "findings": [],
            "warnings": [],
        }
        engine.override("tuner", page_size=2)
        client.withdraw("prod/canary", source="s")
        findings = as_json("check", "prod", status=1)["findings"]
        assert [finding["rule"] for finding in findings] == ["stale", "lost-requirement"]
        with pytest.raises(InvalidInput, match="summary"):
            check(client.list(summary=True))
    assert "no live engine at prod" in launchlink("check", "prod", status=1).stdout


def test_diff_names_each_source_and_leaves_out_per_process_fields():
    a = view("a", port=1, old=1, nan=math.nan)
    b = view("b", port=2, new=2, nan=math.nan, page_size=32, random_seed=2)
    b = replace(b, explicit=frozenset({"page_size"}))
    assert [(d.field, d.change) for d in diff(a, b)] == [
        ("kv.page_size", "changed"),
        ("kv.event_block_size", "changed"),
        ("new", "added"),
        ("old", "removed"),
        ("page_size", "changed"),
    ]
    assert (diff(a, b)[-1].a.source, diff(a, b)[-1].b.source) == ("default", "operator")
    assert {"port", "random_seed"} < {d.field for d in diff(a, b, noise=True)}


def test_an_unknown_kind_loses_no_field_in_a_diff():
    keys = ["_x", "base_gpu_id", "master_addr", "nccl_port", "node_rank", "port", "random_seed"]
    a, b = (
        view("a", kind="other", **dict.fromkeys(keys, n), kv_events_config={"endpoint": n})
        for n in (1, 2)
    )
    assert {d.field for d in diff(a, b)} == {*keys, "kv_events_config.endpoint"}
    assert diff(replace(a, kind="sglang"), b) == diff(a, b) == diff(a, b, noise=True)


def test_a_diff_across_kinds_leaves_out_the_per_process_fields_of_each():
    a, b = view("a", port=1, node_rank=0), vllm("b", master_addr="x", node_rank=1)
    hidden = {d.field for d in diff(a, b, noise=True)} - {d.field for d in diff(a, b)}
    assert hidden == {"port", "random_seed", "master_addr", "node_rank"}
    assert "random_seed" in {d.field for d in diff(replace(a, explicit={"random_seed"}), b)}


def test_diff_goes_into_maps_and_credits_each_key_to_its_own_rule():
    a = view("a", graph={"size": 1, "mode": "on"})
    rules = (
        Entry("sizing", {"graph": {"size": 2, "mode": "on"}}),
        Entry("safety", {"graph": {"size": 2, "mode": "off"}}),
    )
    b = replace(a, fields={**a.fields, **rules[1].fields}, history=rules)
    assert [(d.field, d.b.source) for d in diff(a, b)] == [
        ("graph.size", "sizing"),
        ("graph.mode", "safety"),
    ]


@given(values)
def test_values_come_back_from_json(value):
    assert same(value_from_json(json.loads(json.dumps(to_json(value)))), value)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_saved_view_is_as_good_as_the_live_one(client, folder, encoding):
    launch = client.declare("a", require(page_size=8), source="s")
    with ScriptedEngine(launch.env, flags={"odd": [b"x", math.inf], "api_key": "k"}) as engine:
        engine.ready()
        saved = folder / "a.json"
        saved.write_text(launchlink("get", "a", "--json").stdout, encoding, newline="\r\n")
        assert view_from_json(json.loads(saved.read_bytes())) == client.get("a")
        assert as_json("diff", saved, "a") == []
        engine.override("tuner", page_size=16)
        shown = launchlink("diff", saved, "a", status=1).stdout
    assert shown.splitlines()[-1].split() == ["page_size", "8", "s", "16", "tuner"]
    assert as_json("check", saved)["ok"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "holds no view"),
        ("{\n,", "line 2: not JSON"),
        ("{}", "lacks the key"),
        ("[1]", "an object"),
    ],
)
def test_a_file_that_is_no_view_is_refused(folder, content, message):
    (folder / "x.json").write_text(content)
    assert message in launchlink("check", folder / "x.json", status=2).stderr


@pytest.mark.parametrize(
    ("start", "item", "message"),
    [
        ("[", "{},", "not a saved view"),
        ("[[", "[],", "lists and objects"),
        ('["', "abc", "not JSON"),
        ("[[", "0,", "not a saved view"),
    ],
)
def test_a_huge_file_is_refused_within_bounded_memory(folder, start, item, message):
    (file := folder / "huge.json").write_text(start + item * 30_000_000 + "{}]")
    # Not by a `preexec_fn`, whose fork gRPC may abort.
    capped = ["prlimit", f"--as={2 << 30}", *LAUNCHLINK, "check", file]
    ran = subprocess.run(capped, capture_output=True, text=True, timeout=300)
    assert (ran.returncode, message in ran.stderr) == (2, True), ran.stderr


@pytest.mark.parametrize("form", [json.dumps, lambda items: "\n".join(map(json.dumps, items))])
def test_an_array_and_lines_give_the_same_documents(form):
    items = [{"n": number, "text": "x" * (number % 40)} for number in range(500)]
    assert list(documents(io.BytesIO(form(items).encode()))) == items


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_is_read_in_pieces_as_json_reads_it_whole(monkeypatch, encoding):
    monkeypatch.setattr("launchlink.cli.json_files._PIECE", 64)
    items = [item for n in range(6) for item in (10**n + 0.25, {"é": ["語" * 30 * n, []]})]
    text = json.dumps(items, indent=1, ensure_ascii=False)
    assert list(documents(io.BytesIO(text.encode(encoding)))) == items
    for cut in (text[:end] for end in range(1, len(text))):
        with pytest.raises(json.JSONDecodeError) as ours:
            list(documents(io.BytesIO(cut.encode(encoding))))
        with pytest.raises(json.JSONDecodeError) as theirs:
            json.loads(cut)
        assert ours.value.lineno == theirs.value.lineno
