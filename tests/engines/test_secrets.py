"""On each real version, with realistic flags, the secrets are hidden and nothing else is."""

import json

import pytest

from launchlink import Redacted, require
from launchlink.model.values import to_json
from tests.engines import harness

HIDDEN = Redacted()


def hidden_in(fields):
    return {key for key, value in fields.items() if "redacted" in json.dumps(to_json(value))}


def test_sglang_hides_only_its_secrets(client, served, models, with_plugin):
    loader = {"pattern": "rank-{rank}.safetensors", "num_threads": 4, "account": "main"}
    storage = {"protocol": "rdma", "prefetch_threshold": 256, "check_server": True, "x": "S3CRET_1"}
    flags = harness.flags(
        model_path=models["llama"],
        api_key="S3CRET_2",
        download_dir="/data/checkpoints",
        served_model_name="checkpoints",
        hicache_storage_backend_extra_config=storage,
        modelexpress_config={"url": "127.0.0.1:8001", "transport": "nixl"},
        json_model_override_args={"rope_scaling": {"rope_type": "default"}},
        default_chat_template_kwargs={"reasoning_effort": "low"},
        extra_metric_labels={"cluster": "east"},
        kv_events_config={"publisher": "zmq", "topic": "kv@127.0.0.1:8000@llama"},
        crash_dump_folder="/dumps/hf_S3CRET_3",
    )
    launch = client.declare("a", require(model_loader_extra_config=json.dumps(loader)), source="s")
    env = {"HF_TOKEN": "hf_S3CRET_3", "LAUNCHLINK_ALLOW": "model_loader_extra_config"}
    real = with_plugin("h100", flags, {**launch.env, **env})
    assert "error" not in real, real
    view = client.get("a")
    secret = {"api_key", "hicache_storage_backend_extra_config", "crash_dump_folder"}
    assert hidden_in(view.raw) == secret
    assert hidden_in(view.fields) == {*secret, "model_loader_extra_config"}
    assert json.loads(view["hicache_storage_backend_extra_config"]) == storage | {"x": "<redacted>"}
    assert json.loads(view["model_loader_extra_config"]) == loader | {"account": "<redacted>"}
    assert json.loads(real["fields"]["model_loader_extra_config"]) == loader
    assert view.receipts[0].outcome == "applied"
    assert b"S3CRET" not in served.stored_bytes()


@pytest.mark.parametrize("release", harness.VLLM_VERSIONS)
def test_vllm_hides_only_its_secrets(client, served, release, tmp_path):
    def transfer(secret):
        extra = {"shared_storage_path": str(tmp_path), "enforce_handshake_compat": False}
        one = {"kv_connector": "ExampleConnector", "kv_role": "kv_both"}
        return {"connectors": [{**one, "kv_connector_extra_config": {**extra, "x": secret}}]}

    arguments = {
        "model": str(harness.MODEL),
        "max_model_len": 512,
        "enforce_eager": True,
        "hf_token": "hf_S3CRET_1",
        "kv_transfer_config": {
            "kv_connector": "MultiConnector",
            "kv_role": "kv_both",
            "kv_connector_extra_config": transfer("S3CRET_2"),
        },
        "model_loader_extra_config": {"num_threads": 4, "tensorizer_uri": "s3://models/llama"},
        "hf_overrides": {"hidden_act": "silu"},
        "override_generation_config": {"stop_token": "</s>"},
        "speculative_config": {"method": "ngram", "num_speculative_tokens": 2},
    }
    additional = {"gdn_prefill_backend": "triton", "tenant": "east"}
    launch = client.declare("a", require(additional_config=additional), source="s")
    env = {**harness.vllm_environment(release, tmp_path), **launch.env}
    env["LAUNCHLINK_ALLOW"] = "additional_config"
    with harness.answering(harness.VLLM_DRIVER, env, tmp_path / "log") as ask:
        real = ask(do="resolve", arguments=arguments)
    assert "error" not in real, real
    view = client.get("a")
    assert hidden_in(view.raw) == {"hf_token", "kv_transfer_config"}
    # The built speculative_config has a copy of the model's config, with its token.
    assert hidden_in(view.fields) - {"speculative_config"} == {
        *("hf_token", "kv_transfer_config", "additional_config")
    }
    assert view["speculative_config"]["method"] == "ngram"
    assert view["kv_transfer_config"]["kv_connector_extra_config"] == transfer(HIDDEN)
    assert view["additional_config"] == additional | {"tenant": HIDDEN}
    assert view.receipts[0].outcome == "applied"
    assert b"S3CRET" not in served.stored_bytes()
