"""The names that an engine tells its callers are true in its view."""

import pytest

from launchlink import Hashing, KvDescription, LoraKey, Server
from launchlink.testing import ScriptedEngine


def ready_view(client, flags, kv=None, **names):
    with ScriptedEngine(client.declare("a", source="s").env, flags=flags) as engine:
        engine.ready(kv, server=Server("http://h:1", **names))
        return client.get("a")


def cache_with(*keys):
    hashing = Hashing("vllm", "sha256", 1, lora_keys=keys)
    return KvDescription(1, 1, 1024, "bfloat16", hashing=hashing)


@pytest.mark.parametrize(
    ("variables", "flags", "name"),
    [
        ({"MODEL_KEY": "meta-llama/Llama-3"}, {}, "meta-llama/Llama-3"),
        ({}, {"api_key": "test"}, "test-llama"),
        ({}, {"api_key": "llama3"}, "llama3-8b"),
        ({"S3_KEY": "run-8f3a2c91"}, {}, "s3://models/run-8f3a2c91"),
    ],
)
def test_a_name_stays_though_a_secret_reads_the_same(client, monkeypatch, variables, flags, name):
    for variable, text in variables.items():
        monkeypatch.setenv(variable, text)
    flags = {**flags, "served_model_name": name, "weight_version": name}
    key = LoraKey(name, f"/loras/{name}")
    view = ready_view(
        client, flags, cache_with(key), models=(name,), loras=(name,), weight_version=name
    )
    assert (view.server.models, view.server.loras) == ((name,), (name,))
    assert view.server.weight_version == view["weight_version"] == view["served_model_name"] == name
    assert view.kv.hashing.lora_keys == (key,)


def test_a_password_in_a_url_that_serves_as_a_name_is_hidden(client, served):
    url, hidden = "https://me:S3CRET@h/m?sig=S3CRET2", "https://<redacted>@h/m?sig=<redacted>"
    kv = cache_with(LoraKey("a", url), LoraKey("b", "/loras/b"))
    view = ready_view(
        client, {"served_model_name": url}, kv, models=(url,), loras=(url,), weight_version=url
    )
    assert (view.server.models, view.server.loras) == ((hidden,), (hidden,))
    assert view.server.weight_version == view["served_model_name"] == hidden
    assert view.kv.hashing.lora_keys == (LoraKey("b", "/loras/b"),)
    assert b"S3CRET" not in served.stored_bytes()


@pytest.mark.parametrize(
    "name",
    ["https://gw/{}/llama", "/models/{}", "me:{}@host/m", "hf.co/m?token={}", "h/token={}/m"],
)
@pytest.mark.parametrize("known", [True, False])
def test_a_real_secret_in_a_name_is_hidden(client, served, monkeypatch, name, known):
    secret = "hf_q7Zx81LmP0aa94Kd"
    if known or name.startswith(("https", "/")):  # Nothing else gives it away there.
        monkeypatch.setenv("HF_TOKEN", secret)
    named = name.format(secret)
    view = ready_view(client, {"served_model_name": named}, models=(named,), weight_version=named)
    assert "<redacted>" in view.model
    assert secret not in str(view.to_json()) and secret.encode() not in served.stored_bytes()


@pytest.mark.parametrize("text", ["/api/token=abcdef/y", "token=123.secret", "Server=x;Pwd=123a;"])
def test_a_secret_does_not_pass_for_a_checkpoints_tag(client, text):
    assert "<redacted>" in ready_view(client, {"option": text})["option"]
