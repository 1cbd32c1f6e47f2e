"""Receipts and the KV description follow what takes effect in SGLang."""

import subprocess
import sys

import pytest

from launchlink import GpuMemoryService, prefer, require
from tests.engines import harness
from tests.engines.conftest import resolver
from tests.engines.shapes import EAGLE, command_line

THINKS = (
    "{%- if enable_thinking is defined and enable_thinking is false %}<think></think>{%- endif %}"
)
PHASES = "--prefill-attention-backend triton --decode-attention-backend flashinfer"


@pytest.mark.parametrize(
    ("key", "value", "flags", "effective"),
    [
        ("cuda_graph_max_bs_decode", 64, "", 64),
        ("cuda_graph_max_bs_decode", 64, "--cuda-graph-bs-decode 1 2", 2),
        ("cuda_graph_max_bs_decode", 64, '--cuda-graph-config {"decode":{"max_bs":8}}', 8),
        ("cuda_graph_backend_decode", "full", "--attention-backend torch_native", "disabled"),
        ("disable_decode_cuda_graph", False, "--attention-backend torch_native", True),
        ("attention_backend", "fa3", PHASES, None),
        ("attention_backend", "fa3", "--prefill-attention-backend triton", "fa3"),
    ],
)
def test_a_flag_that_is_folded_or_shadowed_holds_only_if_it_takes_effect(
    boot, key, value, flags, effective
):
    view, real = boot(require(**{key: value}), flags=flags)
    (receipt,) = view.receipts
    assert receipt.effective == view[key] == effective
    assert (receipt.outcome, "error" in real) == (
        ("applied", False) if effective == value else ("overridden", True)
    )


@pytest.mark.parametrize(
    ("key", "value", "flags", "effective"),
    [
        ("speculative_algorithm", "NEXTN", f"--tp-size 8 {EAGLE}", "EAGLE"),
        ("speculative_algorithm", "eagle", f"--tp-size 8 {EAGLE}", "EAGLE"),
        ("chunked_prefill_size", 16384, "--tp-size 8 ATTENTION_DP=4", 4096),
    ],
)
def test_a_value_in_sglangs_own_spelling_or_unit_is_applied(
    version, boot, models, key, value, flags, effective
):
    words = command_line(version, models["deepseek-v3"], flags)[2:]
    view, real = boot(require(**{key: value}), model="deepseek-v3", flags=words)
    assert (view.receipts[0].outcome, view.receipts[0].effective) == ("applied", effective)
    assert real["fields"][key] == effective


def test_a_choice_that_sglang_carries_out_and_rewrites_is_applied(boot):
    key = "disaggregation_transfer_backend"
    view, real = boot(require(**{key: "mooncake_tcp"}), env={"LAUNCHLINK_ALLOW": key})
    assert (view.receipts[0].outcome, view[key]) == ("applied", "mooncake")
    assert ["MC_FORCE_TCP", "1"] in real["environment"]


def test_so_is_one_that_only_some_models_rewrite(boot):
    view, real = boot(require(kv_cache_dtype="bf16"), model="deepseek-v3.2")
    assert (view.receipts[0].outcome, real["fields"]["kv_cache_dtype"]) == ("applied", "bfloat16")


@pytest.mark.parametrize(("template", "parser"), [(THINKS, "qwen3"), ("{{ messages }}", None)])
def test_a_parser_that_is_left_to_sglang_is_applied_if_it_finds_one(boot, folder, template, parser):
    (folder / "chat.jinja").write_text(template)
    flags = ["--tokenizer-path", str(harness.MODEL), "--chat-template", str(folder / "chat.jinja")]
    view, real = boot(prefer(reasoning_parser="auto"), flags=flags)
    assert view.receipts[0].effective == real["fields"]["reasoning_parser"] == parser
    assert view.receipts[0].outcome == ("applied" if parser else "overridden")


def test_a_field_that_sglang_ignores_is_rejected(boot):
    view, _ = boot(prefer(num_continuous_decode_steps=2))
    assert "ignores it" in view.receipts[0].reason


@pytest.mark.parametrize("plugins", ["launchlink", "launchlink,gms_v1"])
def test_gms_v1_is_applied_only_if_sglang_has_loaded_its_plugin(version, client, folder, plugins):
    launch = client.declare("a", GpuMemoryService(), source="s")
    env = {**harness.environment(version, folder, "gms", "memory_saver"), **launch.env}
    code = """if True:
        from sglang.srt import plugins, runtime_context, server_args
        plugins.load_plugins()
        runtime_context.publish(server_args.ServerArgs(model_path="dummy"), role="tokenizer")
    """
    env |= {"DYN_GMS_USE_V1": "true", "SGLANG_PLUGINS": plugins}
    subprocess.run([sys.executable, "-c", code], env=env)
    (receipt,) = client.get("a").receipts
    if "gms" in plugins:
        assert receipt.outcome == "applied"
    else:
        assert "add gms_v1 to SGLANG_PLUGINS" in receipt.reason


def test_a_sharded_cache_counts_the_blocks_of_all_its_shards(models, folder):
    with resolver(harness.VERSIONS[-1], folder) as sglang:  # Dynamo's pin has no sharding.
        flags = ["--model-path", models["llama"]]
        real = sglang.ask(do="sharded", flags=flags, tokens=1024, shards=4)
    assert real["blocks"] == real["free pages"] == 256


@pytest.mark.parametrize(("model", "bigram"), [("deepseek-v3", True), ("qwen3-next", False)])
def test_a_plan_has_bigrams_only_without_mamba_states(plan, model, bigram):
    planned = plan("h100", model, f"--tp-size 8 --speculative-algorithm NEXTN {EAGLE}")
    assert planned["kv"]["bigram"] is bigram
