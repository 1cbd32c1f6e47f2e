"""Faults from the field, against SGLang's real resolver."""

import json
from typing import ClassVar

import pytest

from launchlink import (
    ForwardPassMetrics,
    GpuMemoryService,
    InvalidInput,
    Opaque,
    Redacted,
    Snapshot,
    prefer,
    require,
)
from launchlink.model.values import Untyped
from launchlink.testing import Conformance
from tests.engines import harness


def test_no_page_size_resolves_to_an_integer_and_raw_keeps_null(boot):
    view, real = boot(gpu="b200")
    assert (view["page_size"], view.raw["page_size"]) == (64, None)
    assert real["fields"]["page_size"] == 64
    assert view.namespace("exec.moe")["moe_runner_backend"] == real["fields"]["moe_runner_backend"]


def test_metrics_are_on_in_the_projection_and_the_raw_field_is_unchanged(boot):
    view, real = boot(ForwardPassMetrics(worker_id="7"))
    assert real["fields"]["enable_forward_pass_metrics"] is True
    assert real["fields"]["forward_pass_metrics_worker_id"] == "7"
    assert real["record"]["enable_forward_pass_metrics"] is False
    assert view.raw["enable_forward_pass_metrics"] is False
    assert [receipt.outcome for receipt in view.receipts] == ["applied", "applied"]


def test_the_operators_metrics_endpoint_is_kept(boot):
    view, _ = boot(ForwardPassMetrics(), flags="--forward-pass-metrics-ipc-name ipc://mine")
    assert view["forward_pass_metrics_ipc_name"] == "ipc://mine"


def test_a_rule_that_changes_the_page_size_shows_in_the_history(boot):
    view, _ = boot(model="deepseek-v3", flags="--attention-backend flashmla --page-size 16")
    steps = [(step.source, step.value) for step in view.explain("page_size").steps]
    assert steps == [("operator", 16), ("_mla_backend_page_constraints", 64)]


def test_a_lost_requirement_stops_the_boot_and_a_lost_preference_does_not(boot):
    shape = {"model": "deepseek-v3", "flags": "--attention-backend flashmla"}
    view, real = boot(require(page_size=16), **shape)
    lost = "launcher requires page_size=16: overridden, set to 64 by _mla_backend_page_constraints"
    assert real["error"] == f"BootStopped: launchlink stopped the boot: {lost}"
    assert (view.phase, view.reason) == ("failed", lost)

    view, real = boot(prefer(page_size=16), **shape)
    assert real["fields"]["page_size"] == 64
    assert view.receipts[0].outcome == "overridden"


def test_a_preference_yields_to_the_operator_and_a_requirement_names_what_it_replaced(boot):
    view, real = boot(prefer(page_size=16), flags="--page-size 32")
    assert real["fields"]["page_size"] == 32
    assert (view.receipts[0].outcome, view.receipts[0].by) == ("overridden", "operator")

    view, real = boot(require(page_size=16), flags="--page-size 32")
    assert real["fields"]["page_size"] == 16
    assert (view.receipts[0].outcome, view.receipts[0].replaced) == ("applied", 32)


@pytest.mark.parametrize("flag", ["--tp-size 1", "--tensor-parallel-size=1", "--tensor-p 1"])
def test_a_flag_that_was_passed_at_its_default_is_explicit(boot, flag):
    view, _ = boot(prefer(tp_size=2), flags=flag)
    assert (view["tp_size"], view.receipts[0].by) == (1, "operator")


@pytest.mark.parametrize(
    ("want", "reason"),
    [
        (prefer(mem_fraction_statc=0.5), "unknown field; did you mean mem_fraction_static?"),
        (prefer(stream_output=True), "unknown field"),
        (require(page_size=-4), "must be at least 1"),
        (require(page_size=0), "must be at least 1"),
        (require(page_size=True), "expected an integer or null"),
        (require(enable_memory_saver="maybe"), "expected true or false"),
        (require(mem_fraction_static=80), "must be at most 1"),
        (require(mem_fraction_static=float("nan")), "out of range"),
        (require(attention_backend="fast"), '"flashinfer"'),
        (require(sampling_backend="fast"), '"pytorch"'),
        (require(trust_remote_code=True), "LAUNCHLINK_ALLOW"),
        (require(enable_custom_logit_processor=True), "LAUNCHLINK_ALLOW"),
        (require(tokenizer_path="/elsewhere"), "LAUNCHLINK_ALLOW"),
        (require(load_format="dummy"), "LAUNCHLINK_ALLOW"),
        (Snapshot(), "torch_memory_saver is not installed"),
        (GpuMemoryService(), "gpu_memory_service is not installed"),
    ],
)
def test_what_cannot_be_honoured_is_rejected_by_name(boot, want, reason):
    view, real = boot(want)
    (receipt,) = view.receipts
    assert (view.phase, receipt.outcome) == ("failed", "rejected")
    assert reason in receipt.reason
    assert receipt.field in real["error"]


def test_the_operator_can_allow_a_field_but_never_code(boot):
    env = {"LAUNCHLINK_ALLOW": "trust-remote-code, custom_sigquit_handler"}
    _, real = boot(require(trust_remote_code=True), env=env)
    assert real["fields"]["trust_remote_code"] is True
    view, _ = boot(require(custom_sigquit_handler="os.abort"), env=env)
    assert view.receipts[0].outcome == "rejected"


def test_command_line_text_takes_the_type_of_its_field(boot):
    typed = {"weight_version": "1.10", "page_size": "64", "mem_fraction_static": "0.50"}
    typed |= {
        "chunked_prefill_size": "-1",
        "cuda_graph_bs_decode": "[1, 2]",
        "enable_mfu_metrics": "True",
    }
    wants = require(**{key: Untyped(text) for key, text in typed.items()})
    view, real = boot(wants, env={"LAUNCHLINK_ALLOW": "weight_version"})
    assert [real["fields"][key] for key in typed] == ["1.10", 64, 0.5, -1, [1, 2], True]
    assert {receipt.outcome for receipt in view.receipts} == {"applied"}


def test_only_overrides_that_are_the_engines_state_reach_the_view(client, models, with_plugin):
    overrides = [
        ("adaptive_spec.capture_override", {"speculative_num_steps": 9}),
        ("mamba_pool.per_dp_shard", {"max_mamba_cache_size": 9}),
        ("tokenizer.weight_version", {"weight_version": "9"}),
    ]
    env = client.declare("engine", source="s").env
    real = with_plugin("h100", ["--model-path", models["llama"]], env, overrides=overrides)
    assert real["fields"]["speculative_num_steps"] == 9
    at_runtime = [e.source for e in client.get("engine").history if e.origin == "runtime"]
    assert at_runtime == ["tokenizer.weight_version"]


def test_gms_declares_the_librarys_class_and_the_view_shows_its_name(boot):
    view, real = boot(GpuMemoryService(), Snapshot(), stand_ins=["gms", "memory_saver"])
    assert view["load_format"] == Opaque("gpu_memory_service.loader.GMSModelLoader")
    assert {receipt.outcome for receipt in view.receipts} == {"applied"}
    assert view.to_json()["fields"]["load_format"] == real["fields"]["load_format"]


def test_gms_is_rejected_beside_a_cpu_backup_of_the_weights(boot):
    wants = GpuMemoryService(), require(enable_weights_cpu_backup=True)
    view, _ = boot(*wants, stand_ins=["gms", "memory_saver"])
    assert "enable_weights_cpu_backup must be off" in view.reason


def test_secrets_reach_no_view_error_or_store(boot, served):
    flags = [
        *("--api-key", "SECRET-1", "--admin-api-key", "SECRET-2"),
        *("--model-loader-extra-config", '{"s3": {"secretAccessKey": "SECRET-3"}, "threads": 4}'),
        *("--hicache-storage-backend-extra-config", '{"anything": "SECRET-4"}'),
        *("--otlp-traces-endpoint", "https://me:SECRET-5@127.0.0.1/v1?token=SECRET-6"),
        *("--max-total-tokens", "4096"),
    ]
    view, _ = boot(flags=flags)
    assert view["api_key"] == view.raw["admin_api_key"] == Redacted()
    assert json.loads(view["model_loader_extra_config"])["threads"] == 4
    assert (view["max_total_tokens"], view["tokenizer_path"]) == (4096, view["model_path"])
    assert "SECRET" not in json.dumps(view.to_json())

    # SGLang's error quotes the path, which here is the password again.
    quoting = ["--ssl-keyfile-password", "SECRET-7", "--ssl-certfile", "/SECRET-7"]
    view, real = boot(flags=[*flags, *quoting, "--ssl-keyfile", "/SECRET-7"])
    assert "SECRET-7" in real["error"]
    assert view.phase == "failed"
    assert "SECRET" not in json.dumps(view.to_json())
    assert b"SECRET" not in served.stored_bytes()

    with pytest.raises(InvalidInput, match="secrets cannot be declared"):
        require(api_key="SECRET-8")


@pytest.mark.parametrize(
    ("port", "ranks", "bad"), [(65535, 2, ":65536"), (0, 1, ":0"), ("*", 1, ":*")]
)
def test_an_event_port_that_cannot_be_dialled_costs_only_its_source(boot, plan, port, ranks, bad):
    config = json.dumps({"publisher": "zmq", "endpoint": f"tcp://*:{port}"}, separators=",:")
    flags = f"--dp-size {ranks} --kv-events-config {config}"
    assert "error" not in boot(flags=flags)[1]
    planned = plan("h100", "llama", flags)
    assert (planned["phase"], len(planned["kv"]["sources"])) == ("resolved", ranks - 1)
    assert f"{bad} cannot be dialled" in planned["notices"][0]


class TestConformance(Conformance):
    guarded: ClassVar = {"trust_remote_code": True}
    overruled: ClassVar = {"enable_dp_lm_head": True}  # It needs attention DP.

    @pytest.fixture(autouse=True)
    def _sglang(self, with_plugin, models):
        self.sglang, self.model = with_plugin, models["llama"]

    def resolve(self, env, page_size, secret):
        given = {k: v for k, v in {"page_size": page_size, "api_key": secret}.items() if v}
        return "error" not in self.sglang(
            "h100", harness.flags(model_path=self.model, **given), env
        )
