"""`ready` means that a request is answered, in each way of starting real SGLang."""

import contextlib
import json
import shutil

import pytest

from launchlink import NeverReady, require
from tests.engines import harness, releases, routing
from tests.engines.harness import BOOT, fresh_tokens, generate, post, running
from tests.engines.models import TINY_HYBRID, TINY_VISION, VISION_PROCESSOR
from tests.support import until

OLDEST, PINNED, NEWEST = harness.VERSIONS[0], releases.DYNAMO_PIN["sglang"], harness.VERSIONS[-1]


@contextlib.contextmanager
def serving(version, launch, folder, *stand_ins, env=(), **flags):
    port = harness.free_port(2)
    env = {**harness.environment(version, folder, *stand_ins), **launch.env, **dict(env)}
    with running(harness.server(port, admin_api_key="admin-key", **flags), env, folder / "log"):
        yield port


def without_weights(folder, **files):
    """The small model's tokenizer, with these JSON files."""
    model = shutil.copytree(
        harness.MODEL, folder / "model", ignore=shutil.ignore_patterns("*.safetensors")
    )
    for name, content in files.items():
        (model / f"{name}.json").write_text(json.dumps(content))
    return model


def admin(port, path, body):
    return post(port, path, body, "admin-key")


def standby(client, reason):
    return until(lambda: (view := client.get("a")).reason == reason and view.phase == "standby")


def check_pauses(launch, client, port):
    for mode in ("abort", "in_place"):
        admin(port, "/pause_generation", {"mode": mode})
        standby(client, "generation is paused")
        admin(port, "/continue_generation", {})
        launch.ready(timeout=BOOT)
        assert generate(port, fresh_tokens(8))["output_ids"]


@pytest.mark.parametrize("version", [OLDEST, NEWEST])
@pytest.mark.sampled_on(NEWEST)
def test_two_tokenizer_workers(version, client, folder):
    launch = client.declare("a", source="s")
    env = {"SGLANG_UVICORN_WORKER_HEALTHCHECK_TIMEOUT": str(BOOT)}  # For a busy host.
    with serving(version, launch, folder, env=env, tokenizer_worker_num=2) as port:
        launch.ready(timeout=BOOT)

        def both_have_answered():
            assert generate(port, fresh_tokens(8))["output_ids"]
            return (folder / "log").read_text().count("Registering tokenizer ipc_name") >= 2

        # In SGLang, a pause hangs on a worker that has yet to answer its first request.
        until(both_have_answered, BOOT)
        check_pauses(launch, client, port)


@pytest.mark.sampled_on(OLDEST)
def test_a_pause_and_released_memory_are_standby(version, client, folder):
    launch = client.declare("a", source="s")
    with serving(version, launch, folder, "memory_saver", enable_memory_saver=True) as port:
        view = launch.ready(timeout=BOOT)
        check_pauses(launch, client, port)
        harness.until_idle(port, "admin-key")
        admin(port, "/release_memory_occupation", {"tags": ["kv_cache", "weights"]})
        standby(client, "its memory is released")
        admin(port, "/resume_memory_occupation", {"tags": ["weights"]})
        admin(port, "/update_weight_version", {"new_version": "2"})
        half = until(lambda: (now := client.get("a"))["weight_version"] == "2" and now)
        assert (half.phase, half.kv) == ("standby", view.kv)
        admin(port, "/resume_memory_occupation", {"tags": ["kv_cache"]})
        assert launch.ready(timeout=BOOT).incarnation == view.incarnation


def test_the_cap_on_running_requests_is_the_capacity(client, folder):
    launch = client.declare("a", require(max_running_requests_cap=3), source="s")
    with serving(NEWEST, launch, folder) as port:
        assert launch.ready(timeout=BOOT).capacity.max_sequences == 3
        admin(port, "/set_internal_state", {"server_args": {"max_running_requests_cap": 2}})
        until(lambda: client.get("a").capacity.max_sequences == 2)


@pytest.mark.sampled_on(PINNED)
def test_a_decode_whose_warm_up_fails_ends_the_wait(version, client, folder):
    launch = client.declare("a", source="s")
    decode = {"disaggregation_mode": "decode", "disaggregation_transfer_backend": "fake"}
    decode["disaggregation_decode_retraction_backup"] = "cpu_tensor"  # The default needs CUDA.
    with (
        serving(version, launch, folder, **decode, context_length=8),
        pytest.raises(NeverReady, match="its warm-up request failed") as never,
    ):
        launch.ready(timeout=BOOT)
    assert never.value.view.phase == "resolved"


def test_a_prefill_registers_with_its_bootstrap_address(client, folder):
    launch, port = client.declare("a", source="s"), harness.free_port()
    prefill = {"disaggregation_mode": "prefill", "disaggregation_bootstrap_port": port}
    with serving(NEWEST, launch, folder, "transfer", **prefill, host="0.0.0.0"):
        view = launch.ready(timeout=BOOT)
        assert (view.capacity.role, view.server.bootstrap) == ("prefill", f"127.0.0.1:{port}")
        assert harness.get(port, "/health")
    assert (view.transfer.terms["kv.dtype"], view.notices) == (view.kv.dtype, ())
    assert routing.registration(view, folder) == {
        "ranks": [0, 1],
        "bootstrap": {"bootstrap_host": "127.0.0.1", "bootstrap_port": port},
        "worker_type": "prefill",
    }


def test_the_rust_server(client, folder):
    launch = client.declare("a", source="s")
    with serving(NEWEST, launch, folder, env={"SGLANG_RUST_SERVER": "1"}) as port:
        launch.ready(timeout=BOOT)
        assert generate(port, fresh_tokens(8))


def test_the_external_grpc_servicer(client, folder):
    launch = client.declare("a", require(page_size=16), source="s")
    with serving(PINNED, launch, folder, smg_grpc_mode=True, skip_server_warmup=True) as port:
        view = launch.ready(timeout=BOOT)
        assert harness.grpc_health(port) == "SERVING"
    assert view.kv.page_size == 16


@pytest.mark.sampled_on(NEWEST)
def test_a_hybrid_model_that_speculates_has_no_bigrams(version, client, folder):
    model = without_weights(folder, config=TINY_HYBRID)
    launch = client.declare("a", require(speculative_algorithm="NEXTN"), source="s")
    flags = {
        "speculative_num_steps": 1,
        "speculative_eagle_topk": 1,
        "speculative_num_draft_tokens": 2,
    }
    flags |= {"attention_backend": "triton"}  # One that EAGLE accepts. No kernel runs.
    flags |= {"model_path": model, "load_format": "dummy", "skip_server_warmup": True}
    with serving(version, launch, folder, **flags, max_mamba_cache_size=16, max_running_requests=2):
        view = launch.ready(timeout=BOOT)
    assert (view["speculative_algorithm"], view.kv.bigram) == ("EAGLE", False)


def test_an_encoder(client, folder):
    model = without_weights(folder, config=TINY_VISION, preprocessor_config=VISION_PROCESSOR)
    launch, flags = client.declare("a", source="s"), {"load_format": "dummy", "encoder_only": True}
    with serving(
        NEWEST, launch, folder, env={"TORCHDYNAMO_DISABLE": "1"}, model_path=model, **flags
    ) as port:
        assert launch.ready(timeout=BOOT).kv is None
        harness.get(port, "/health")  # Which encodes an image, and raises if that fails.
