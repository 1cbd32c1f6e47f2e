"""Plans of vLLM on a pretended H100, and `check` over them."""

import json

import pytest

from launchlink.compare import check, diff
from launchlink.planning import CannotPlan
from tests.engines import releases
from tests.engines.planning import planner


def connector(name="NixlConnector", role="kv_both", **extra):
    return {"kv_connector": name, "kv_role": role, "kv_connector_extra_config": extra}


def transferring(config, flags="", model="llama-small"):
    return f"{model} --served-model-name m --kv-transfer-config '{json.dumps(config)}' {flags}"


def events(**config):
    return f"llama-small --kv-events-config '{json.dumps(config)}'"


NIXL, LAX = connector(), connector(enforce_handshake_compat=False)
ON = {"enable_kv_cache_events": True, "endpoint": "tcp://*:5557"}
NODES = "llama-small -tp 16 --nnodes 2 --master-addr leader.invalid"
EAGLE = '{"method": "eagle", "model": "DRAFT", "num_speculative_tokens": 2}'
COMMANDS = {
    "nixl": transferring(NIXL),
    "float16": transferring(NIXL, "--dtype float16"),
    "triton": transferring(NIXL, "--attention-backend TRITON_ATTN"),
    "eagle": transferring(NIXL, f"--speculative-config '{EAGLE}'"),
    "inside multi": transferring(connector("MultiConnector", connectors=[NIXL]), "-tp 2"),
    "pull": transferring(connector("NixlPullConnector")),
    "copy": transferring(NIXL, model="COPY"),
    "lax": transferring(LAX),
    "lax copy": transferring(LAX, model="COPY"),
    "events": events(**ON),
    "not enabled": events(endpoint="tcp://*:5557"),
    "outbound": events(**ON | {"endpoint": "tcp://router.invalid:5557", "topic": "kv@pod-1@m"}),
    "cbor": f"{events(**ON)} --prefix-caching-hash-algo sha256_cbor",
    "leader": NODES,
    "follower": f"{NODES} --node-rank 1 --headless",
    "dead variable": "VLLM_ATTENTION_BACKEND=FLASHINFER llama-small",
    "heads": "llama-small -tp 7",
    "too large": "v3-small --gpu-memory-utilization 0.2",
    "dynamo": "python -m dynamo.vllm --model llama-small --dyn-tool-call-parser hermes",
    "experts": "v3-small -dp 8 --enable-expert-parallel",
    "reasoning": "llama-small --reasoning-parser qwen3",
    "own config": "own_config --trust-remote-code",
    "own layers": "own_layers --trust-remote-code",
    "seed": f"PYTHONHASHSEED=1 {events(**ON)}",
}


@pytest.fixture(scope="module")
def plans(models, tmp_path_factory):
    folder = tmp_path_factory.mktemp("plans")
    (copy := folder / "copy").symlink_to(models["llama-small"])
    commands = {
        name: command.replace("COPY", str(copy)).replace("DRAFT", str(copy))
        for name, command in COMMANDS.items()
    }
    return planner("vllm", releases.DYNAMO_PIN["vllm"], "h100", models, folder, commands)


@pytest.mark.parametrize(
    ("one", "other", "field"),
    [
        ("nixl", "float16", "dtype"),
        ("nixl", "triton", "attention_backend"),
        ("nixl", "eagle", "speculative_config"),
        ("nixl", "copy", "model"),
        ("nixl", "inside multi", None),
        ("nixl", "pull", None),
        ("lax", "lax copy", None),
        ("leader", "follower", None),
        ("events", "cbor", "hashing.algorithm"),
        ("events", "seed", "hashing.seed"),
    ],
)
def test_two_engines_against_each_other(plans, one, other, field):
    assert (plans[one].reason, plans[other].reason) == ("", "")
    assert next((f.field for f in check([plans[one], plans[other]])), None) == field


def test_diff_sees_the_seed(plans):
    assert "kv.hashing.seed" in [d.field for d in diff(plans["events"], plans["seed"])]


def test_events_that_are_not_enabled_are_named_as_the_cause(plans):
    assert check([plans["events"]], block_size=16) == []
    (finding,) = check([plans["not enabled"]], block_size=16)
    assert "enable_kv_cache_events" in finding.message


def test_an_engine_that_connects_to_its_router_is_described_as_it_is(plans):
    plan = plans["outbound"]
    (source,) = plan.kv.outbound
    assert (source.endpoint, source.topic) == ("tcp://router.invalid:5557", "kv@pod-1@m")
    assert check([plan], block_size=16, warnings=True) == []


def test_a_variable_that_this_version_does_not_read_gets_a_notice(plans):
    (notice,) = plans["dead variable"].notices
    assert "VLLM_ATTENTION_BACKEND" in notice


@pytest.mark.parametrize("name", ["dynamo", "reasoning", "experts"])
def test_what_a_real_boot_would_take_resolves(plans, name):
    assert (plans[name].reason, plans[name].kv.event_block_size) == ("", 16)


@pytest.mark.parametrize("name", ["own config", "own layers"])
def test_a_job_that_is_not_trusted_runs_no_code_of_its_models(plans, name):
    assert isinstance(plans[name], CannotPlan)
    assert "it needs the code in mine.py" in str(plans[name])


@pytest.mark.parametrize(
    ("name", "reason"), [("heads", "attention heads (32)"), ("too large", "the weights take")]
)
def test_what_a_real_boot_would_refuse_fails(plans, name, reason):
    assert plans[name].phase == "failed"
    assert reason in plans[name].reason
