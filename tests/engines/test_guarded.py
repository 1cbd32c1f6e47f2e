"""No launcher weakens SGLang's security or privacy without its operator's consent."""

import pytest

from launchlink import EngineEnded, prefer, require
from tests.engines import harness
from tests.engines.harness import BOOT, running

# The reason for each is in the adapter's tunable.txt.
GUARDED = {
    "attn_dp_size": 2,
    "disable_multimodal": False,
    "disaggregation_decode_enable_offload_kvcache": True,
    "disaggregation_mode": "prefill",
    "disaggregation_transfer_backend": "mooncake_tcp",
    "dwdp_size": 2,
    "enable_dp_attention": True,
    "enable_hi_engram": True,
    "enable_hierarchical_cache": True,
    "enable_metrics": True,
    "enable_multimodal": True,
    "enable_prefill_cp": True,
    "extra_metric_labels": {"cluster": "east"},
    "forward_pass_metrics_worker_id": "7",
    "limit_mm_data_per_request": {"image": 1},
    "log_level": "debug",
    "log_level_http": "debug",
    "moe_a2a_backend": "nixl",
    "offload_mode": "shm_cpu",
    "soft_watchdog_timeout": 0.01,
    "speculative_moe_a2a_backend": "nixl",
    "tokenizer_worker_num": 2,
    "tool_call_parser": "qwen3_coder",
    "watchdog_timeout": 0.01,
    "weight_version": "7",
}
# The fields that a version does not have.
ABSENT = {
    "0.5.20": {"attn_dp_size", "disable_multimodal", "enable_hi_engram"},
    "0.5.21": {"attn_dp_size", "disable_multimodal", "enable_hi_engram"},
    "1.0.1": {"enable_dp_attention"},
}


def test_each_guarded_field_is_rejected_with_the_remedy(version, client, models, with_plugin):
    wanted = {key: value for key, value in GUARDED.items() if key not in ABSENT[version]}
    launch = client.declare("engine", prefer(**wanted), source="remote")
    real = with_plugin("h100", ["--model-path", models["llama"]], launch.env)
    receipts = client.get("engine").receipts
    rejected = {r.field for r in receipts if f"name {r.field} in LAUNCHLINK_ALLOW" in r.reason}
    assert rejected == wanted.keys()
    assert real["error"].startswith("BootStopped")


def test_the_operator_can_consent(client, models, with_plugin):
    launch = client.declare("engine", prefer(tokenizer_worker_num=2), source="remote")
    env = {**launch.env, "LAUNCHLINK_ALLOW": "tokenizer_worker_num"}
    real = with_plugin("h100", ["--model-path", models["llama"]], env)
    assert real["fields"]["tokenizer_worker_num"] == 2


@pytest.mark.parametrize(("allowed", "label"), [("", None), ("weight_version", "7")])
def test_a_launcher_labels_the_weights_only_with_consent(boot, allowed, label):
    view, real = boot(require(weight_version="7"), env={"LAUNCHLINK_ALLOW": allowed})
    assert real.get("fields", {}).get("weight_version") == label
    assert ("name weight_version in LAUNCHLINK_ALLOW" in view.receipts[0].reason) == (not label)


def test_a_launcher_cannot_switch_off_the_admin_key(client, folder):
    """With several tokenizer workers, this version serves its admin routes to anybody."""
    launch = client.declare("engine", prefer(tokenizer_worker_num=2), source="remote")
    command = harness.server(harness.free_port(), admin_api_key="admin-key")
    env = {**harness.environment("0.5.21", folder), **launch.env}
    with running(command, env, folder / "log") as engine:
        with pytest.raises(EngineEnded) as ended:
            launch.ready(timeout=BOOT)
        assert engine.wait(60) == 1
    (receipt,) = ended.value.view.receipts
    assert (receipt.field, receipt.outcome) == ("tokenizer_worker_num", "rejected")
    assert "LAUNCHLINK_ALLOW" in receipt.reason
