"""Plans of SGLang on pretended GPUs, and `check` over them."""

import pytest

from launchlink.compare import check, diff
from launchlink.planning import CannotPlan
from tests.engines import releases
from tests.engines.planning import planner

PIN = releases.DYNAMO_PIN["sglang"]
PREFILL, DECODE = (
    f"--served-model-name m --disaggregation-mode {m}" for m in ("prefill", "decode")
)
V32 = "v3.2-small --tp-size 8 --kv-cache-dtype fp8_e4m3"
EVENTS = """--kv-events-config '{"publisher": "zmq", "endpoint": "tcp://*:5557"}'"""
DYNAMO = "python3 -m dynamo.sglang --model-path llama-small"

BATCHES = {
    (PIN, "h200"): {
        "prefill": f"llama-small {PREFILL}",
        "decode": f"llama-small {DECODE} --tp-size 2",
        "short prefill": f"llama-small {PREFILL} --context-length 4097",
        "other model": f"v3-small {DECODE} --page-size 1",
        "hopper prefill": f"{V32} {PREFILL}",
        "hybrid prefill": f"next-small {PREFILL} --mamba-ssm-dtype bfloat16",
        "hybrid decode": f"next-small {DECODE} --mamba-ssm-dtype float32",
        "no radix": f"llama-small --page-size 16 --disable-radix-cache {EVENTS}",
        "events": f"llama-small --page-size 16 {EVENTS}",
        "no events": "llama-small --page-size 16",
        "variables": "SGLANG_NO_SUCH=1 SGL_ENABLE_JIT_DEEPGEMM=0 NCCL_DEBUG=INFO "
        "SGLANG_API_KEY=S3CRET-S3CRET llama-small",
        "vision": "qwen3-vl",
        "mxfp4": "gpt-oss-mxfp4",
        "remote code": "remote-code --trust-remote-code",
        "own code": "own_config --trust-remote-code",
        "dynamo": f"{DYNAMO} --dyn-tool-call-parser hermes --page-size 16",
        "dynamo's refusal": f"{DYNAMO} --dyn-tool-call-parser hermes --tool-call-parser qwen",
        "no hub": "nobody/no-such-model",
        "heads": "llama-small --tp-size 7",
        "experts": "v3-small --tp-size 8 --ep-size 8 --ep-num-redundant-experts 3",
    },
    (PIN, "b200"): {
        "blackwell decode": f"{V32} {DECODE}",
        "trtllm": "v4-small --tp-size 8 --dsv4-attn-backend trtllm",
        "v4 prefill": f"v4-small --tp-size 8 {PREFILL}",
        "v4 decode": f"v4-small --tp-size 8 {DECODE}",
        "v4 other layout": f"SGLANG_DSV4_KV_LAYOUT=v41 v4-small --tp-size 8 {DECODE}",
    },
    ("0.5.23", "a100"): {
        "newer prefill": f"llama-small {PREFILL}",
        "newer decode": f"llama-small {DECODE}",
        "too large": "deepseek-v3",
    },
}


@pytest.fixture(scope="module")
def plans(models, tmp_path_factory):
    return {
        name: plan
        for (version, gpu), commands in BATCHES.items()
        for name, plan in planner(
            "sglang", version, gpu, models, tmp_path_factory.mktemp("plans"), commands
        ).items()
    }


@pytest.mark.parametrize(
    ("prefill", "decode", "field"),
    [
        ("prefill", "decode", None),
        ("prefill", "newer decode", None),
        ("v4 prefill", "v4 decode", None),
        ("hopper prefill", "blackwell decode", "the cache's bytes for each token and layer"),
        ("hybrid prefill", "hybrid decode", "mamba_ssm_dtype"),
        ("prefill", "other model", "the model's architecture"),
        ("newer prefill", "decode", "version"),
        ("v4 prefill", "v4 other layout", "the cache's layout"),
    ],
)
def test_prefill_against_decode(plans, prefill, decode, field):
    found = {finding.field: finding for finding in check([plans[prefill], plans[decode]])}
    assert next(iter(found), None) == field
    if prefill == "hopper prefill":
        assert found[field].values == {prefill: 656, decode: 576}


def test_a_shorter_context_on_one_side_is_only_a_warning(plans):
    pair = plans["short prefill"], plans["decode"]
    assert check(pair) == []
    assert [(f.field, f.warning) for f in check(pair, warnings=True)] == [("context_length", True)]


@pytest.mark.parametrize(
    ("name", "cause"), [("no radix", "the radix cache is off"), ("no events", "no KV events")]
)
def test_a_router_that_would_hear_nothing_is_a_finding(plans, name, cause):
    assert check([plans["events"]], block_size=16) == []
    (finding,) = check([plans[name]], block_size=16)
    assert cause in finding.message


def test_variables_are_recorded_without_secrets_and_a_dead_one_is_noticed(plans):
    plan = plans["variables"]
    assert plan.environment["NCCL_DEBUG"] == "INFO"
    assert "S3CRET" not in str(plan.to_json())
    # SGLang takes its key only from a flag.
    assert [notice.split()[2] for notice in plan.notices] == ["SGLANG_API_KEY", "SGLANG_NO_SUCH"]
    assert "$NCCL_DEBUG" in [difference.field for difference in diff(plan, plans["no events"])]


def test_rules_that_ask_the_gpu_themselves_get_its_answer(plans):
    assert plans["vision"]["radix_eviction_policy"] == "priority"
    assert (plans["mxfp4"].reason, plans["mxfp4"]["attention_backend"]) == ("", "fa3")
    assert (plans["trtllm"].reason, plans["trtllm"]["dsv4_attn_backend"]) == ("", "trtllm")


@pytest.mark.parametrize("name", ["remote code", "dynamo"])
def test_what_a_real_boot_would_take_resolves(plans, name):
    assert (plans[name].phase, plans[name].reason) == ("resolved", "")
    assert "H200" in plans[name].assumed[0]
    assert "the weights' files" in plans[name].unchecked[0]


def test_a_model_that_cannot_be_fetched_is_no_refusal(plans):
    assert isinstance(plans["no hub"], CannotPlan)
    assert "--model nobody/no-such-model=FOLDER" in str(plans["no hub"])


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("heads", "32 attention heads"),
        ("experts", "259 experts"),
        ("too large", "the weights take at least"),
        ("dynamo's refusal", "tool-call-parser"),
    ],
)
def test_what_a_real_boot_would_refuse_fails(plans, name, reason):
    assert plans[name].phase == "failed"
    assert reason in plans[name].reason


def test_a_job_that_is_not_trusted_runs_no_code_of_its_models(plans):
    assert isinstance(plans["own code"], CannotPlan)
    assert "it needs the code in mine.py" in str(plans["own code"])
