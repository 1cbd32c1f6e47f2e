import json

import pytest

from launchlink import Redacted
from launchlink.model.secrets import Redactor


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("api_key", "S3CRET"),
        ("ssl_keyfile_password", "S3CRET"),
        ("hf_token", "S3CRET"),
        ("watermark_key_b", "S3CRET"),
        ("options", {"aws": {"secretAccessKey": "S3CRET"}}),
        ("options", {"headers": {"Authorization": "Bearer S3CRET"}}),
        ("options", '{"store": [{"AWS_SESSION_TOKEN": "S3CRET"}]}'),
        ("options", json.dumps({"inner": json.dumps({"password": "S3CRET"})})),
        ("options", '{"password": "S3CRET", oops'),
        ("options", "host=db;password=S3CRET;port=1"),
        ("url", "redis://:S3CRET@cache:6379"),
        ("url", "https://me:p@S3CRET@host/path"),
        ("url", "https://host/model?X-Amz-Signature=S3CRET&part=1"),
        ("sidecar_args", ["--api-key", "S3CRET"]),
        ("sidecar_args", ["--api-key=S3CRET"]),
        ("options", {"secrets": ["S3CRET"], "api_tokens": ["S3CRET"]}),
        ("options", {"headers": [["Authorization", "Bearer S3CRET"]]}),
        ("options", "Authorization: token S3CRET"),
        ("options", "password = S3CRET"),
        ("options", '{"password" : "S3CRET",}'),
        ("options", "{'password': b'S3CRET'}"),
    ],
)
def test_a_secret_leaves_the_value_and_later_messages(name, value):
    redactor = Redactor()
    assert "S3CRET" not in repr(redactor.fields({name: value}))
    assert "S3CRET" not in redactor.message("could not log in with p@S3CRET")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("max_total_tokens", 4096),
        ("tokenizer_path", "/models/llama"),
        ("ssl_keyfile", "/etc/tls.key"),
        ("kt_max_deferred_experts_per_token", 2),
        ("api_key", None),
        ("url", "https://host:8080/models/llama@main"),
        ("json_model_override_args", '{"eos_token":  "</s>", "num_key_value_heads": 8}'),
        ("kv_events_config", '{"endpoint":"tcp://*:5557","topic":"kv@pod@model"}'),
    ],
)
def test_what_only_looks_like_one_stays(name, value):
    assert Redactor().fields({name: value}) == {name: value}


def test_a_secret_that_is_repeated_in_another_field_goes_there_too():
    clean = Redactor().fields({"path": "/keys/long-secret/a", "api_key": "long-secret"})
    assert clean == {"path": "/keys/<redacted>/a", "api_key": Redacted()}


@pytest.mark.parametrize("text", ["password=ab,S3CRET", "postgres://me:pa/S3CRET@host/db"])
def test_punctuation_does_not_end_a_secret(text):
    assert "S3CRET" not in Redactor().message(text)


def test_a_short_secret_does_not_garble_a_message():
    redactor = Redactor()
    redactor.fields({"api_key": "a"})
    assert redactor.message("bad flag 'a'") == "bad flag '<redacted>'"


def test_messages_lose_the_environments_secrets():
    redactor = Redactor()
    redactor.learn({"HF_TOKEN": "hf_0123456789", "PWD": "/home/somebody"})
    assert redactor.message("hf_0123456789 in /home/somebody") == "<redacted> in /home/somebody"
