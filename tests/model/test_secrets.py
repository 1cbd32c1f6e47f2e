import json
import pickle
import time
from typing import Any, Literal
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from launchlink import InvalidInput, Redacted, require
from launchlink.model.schema import FieldSpec, maps_to_text
from launchlink.model.secrets import Redactor
from launchlink.model.values import Untyped, same, shown, to_value

SCHEMA = {
    "extra": FieldSpec("", Any, free_form={"extra": {"backend", "port"}}),
    "group": FieldSpec("", Any, free_form={"extra": {"backend"}}),
    "policy": FieldSpec("", str, choices=("round_robin", "random")),
    "auth": FieldSpec("", Literal["kerberos", "basic"] | None),
}


def seen(redactor=None, /, **fields):
    return {key: shown(v) for key, v in (redactor or Redactor(SCHEMA)).fields(fields).items()}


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
        ("variables", [{"name": "HF_TOKEN", "value": "S3CRET"}]),
        ("variables", "[{'name': 'HF_TOKEN', 'value': 'S3CRET'}]"),
        ("variables", ["A=1", "HF_TOKEN=S3CRET"]),
        ("auth_header", "Bearer S3CRET"),
        ("options", "Bearer S3CRET"),
        ("options", "Authorization: ApiKey S3CRET"),
        ("options", "Cookie: theme=dark; token=S3CRET"),
        ("command", ["--api-key", "first", "S3CRET", "--port", "1"]),
        ("command", "serve --api-key first S3CRET --port 1"),
        ("database", "user:S3CRET@tcp(h)/db"),
        ("database", "user:S3CRET@db.internal:5432/db"),
        ("url", "https://S3CRET@host/repo.git"),
        ("tracing", "x-honeycomb-team=S3CRET,x-honeycomb-dataset=d"),
        ("otlp_headers", "x-any-vendor=S3CRET"),
        ("options", {"headers": {"X-Any-Vendor": "S3CRET"}}),
        ("api_key_2", "S3CRET"),
        ("private_key_pem", "S3CRET"),
        ("options", b"password=S3CRET"),
        ("options", "-----BEGIN PRIVATE KEY-----\nS3CRET"),
        ("options", "-----BEGIN PGP PRIVATE KEY BLOCK-----\nVersion: a-b\n\nS3CRET"),
        ("options", "password: |\n  S3CRET\nport: 1"),
        ("options", "\x1b[33mapi_key\x1b[0m=S3CRET"),
        ("servers", "tls://a:4222,tls://S3CRET@b:4222"),
        ("broker", "amqps://S3CRET@host"),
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
        ("topic", "kv@10.0.0.1:8000@org/model"),
        ("image", "registry:v1@sha256:0123abcd"),
        ("url", "ssh://git@host/repo"),
        ("routing_key", "round_robin"),
        ("stop_token", "</s>"),
        ("tool_call_token", "<tool_call>"),
        ("eod_token", "<|endoftext|>"),
        ("placeholder_token", "[IMG]"),
        ("vision_token", 151655),
        ("context_token", 151655),
        ("model", "llama:v1@main"),
        ("note", "unknown key 'tp_size', unexpected token 'else', api_key=[]"),
        ("num_key_value_heads", 8),
        ("dbo_decode_token_threshold", 32),
        ("speculative_token_map", "/maps/hot.pt"),
        ("api_key_file", "/run/key"),
        ("api_key_rotation_days", 30),
        ("custom_labels_header", "x-custom-labels"),
        ("allowed_headers", ["Content-Type", "X-Tenant"]),
        ("colours", "\x1b[33myellow\x1b[0m"),
        ("weights", {"/ckpt/pass=3": 0.5}),
        ("prompt", "Basic arithmetic. Token limits apply to the bearer of this."),
    ],
)
def test_what_only_looks_like_one_stays(name, value):
    assert Redactor().fields({name: value}) == {name: value}
    assert require(**{name: value}).values == {name: value}


def test_a_secret_that_is_repeated_in_another_field_goes_there_too():
    clean = seen(path="/keys/long-secret/a", api_key="long-secret")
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


@pytest.mark.parametrize("source", ["field", "flag", "variable"])
def test_a_known_secret_goes_from_keys_bytes_and_urls(source):
    secret, redactor = "s3/cr+et=0123", Redactor()
    if source == "variable":
        redactor.learn({"HF_TOKEN": secret})
    else:
        redactor.fields({"api_key": secret} if source == "field" else {"a": ["--token", secret]})
    url = f"https://host/{quote(secret, safe='')}/x"
    assert seen(redactor, users={secret: 1, "b": 2}, blob=b"\xff" + secret.encode(), url=url) == {
        "users": {"<redacted>": 1, "b": 2},
        "blob": b"\xff<redacted>",
        "url": "https://host/<redacted>/x",
    }


@pytest.mark.parametrize(
    "reason",
    [
        "Command '['dl', '--token', 'S3CRET', '--to', '/x']' returned non-zero exit status 1.",
        "401 for Bearer S3CRET",
        "bad header ('X-Api-Key', 'S3CRET')",
        "Namespace(api_key=S3CRET, hf_token=None, port=1)",
        "invalid token 'S3CRET' for 'me'",
        "--api-key S3CRET is too short",
        "os.environ['HF_TOKEN'] = 'S3CRET'",
        'os.environ[\\"HF_TOKEN\\"]=\\"S3CRET\\", a=1',
        "headers[b'x-api-key'] = b'S3CRET'",
        "form[password]=S3CRET&a=1",
        "api_key: str | None = 'S3CRET'",
        "password: S3CRET name='bob'",
        "token := f'S3CRET'",
        "assert api_key != 'S3CRET'",
        "if token == S3CRET or a",
        "token = " + '"""S3CRET"""',
        "`api_key`: S3CRET",
        "'a\\ntoken=S3CRET'",
        "password: &main S3CRET",
        "password: | S3CRET",
        "- name: HF_TOKEN\n  value: S3CRET\n- name: A\n  value: b",
        "missing keys:\n  - model.layers.0.weight\n  - S3CRET",
        "---- BEGIN SSH2 ENCRYPTED PRIVATE KEY ----\nS3CRET---- END SSH2",
        "-----BEGIN OpenVPN Static key V1-----\nS3CRET",
        "cannot dial tls://S3CRET@host, or mqtt://S3CRET@host",
        "/ckpt/pass=3/token=S3CRET",
        "step:S3CRET@run.a",
    ],
)
def test_a_reason_loses_a_secret_that_nobody_knew_and_nothing_else(reason):
    assert Redactor().message(reason) == reason.replace("S3CRET", "<redacted>")


@pytest.mark.parametrize(
    "text",
    [
        "/ckpt/pass=3/hf",
        "s3://bucket/key=main/token=128000/sig=0.5",
        "/ckpt/pass=3/run-8f3a2c91",
        "/runs/lr=0.1,pass=3/hf",
        "/runs/lr=0.1-pass=3-step=100.ckpt",
        "pass=3/hf",
        "epoch=2,pass=3",
        "step:1200@run.a",
        "global_step:1200000@runs/a",
        "ckpt:warm@run.2025.01",
        "llama:v1.2@org/repo",
        "llama3:8b@q4.gguf",
        "wasbs://run-8f3a2c91@account.blob.core.windows.net/llama",
        "models://Qwen3-235B@prod",
        "if key == 'page_size': raise KeyError(os.environ['HF_TOKEN'])",
        "ERROR [auth]: refused",
        "auth:\n  mode: basic\n  port: 1",
        "template: |\n  hello",
        "-----BEGIN PGP PUBLIC KEY BLOCK-----\nmQINBF3a9x",
    ],
)
def test_tags_and_references_stay_plain_and_can_be_declared(text):
    assert Redactor().message(text) == text
    assert seen(path=text) == require(path=text).values == {"path": text}


@pytest.mark.parametrize(
    ("text", "secret"),
    [
        ("https://host/x?pass=123456", "123456"),
        ("host=a;pass=1234", "1234"),
        ("/ckpt/password=1234/x", "1234"),
        ("model=/a/b,token=hunter2", "hunter2"),
        ("https://host/token=ab/S3CRET", "S3CRET"),
        ("token=1//0gS3CRET", "S3CRET"),
        ("root:123@db.internal/app", "123"),
        ("step:1200@db.internal:5432/app", "1200"),
        ("root:hunter2@db.example.com", "hunter2"),
    ],
)
def test_a_password_that_resembles_a_tag_is_still_a_secret(text, secret):
    assert secret not in Redactor().message(text)
    with pytest.raises(InvalidInput, match="secret"):
        require(path=text)


@pytest.mark.parametrize("spell", [str, repr, lambda text: text.replace("\n", "\r\n")])
@pytest.mark.parametrize(
    "block",
    [
        "password: |\n    open\n\n      sesame",
        "token: >2- # folded\n    open\n    sesame",
        "password: !!binary |\n    open sesame",
        "api_keys:\n    - open\n    - sesame",
        "credentials:\n    alice: open\n    bob: sesame",
    ],
)
def test_a_yaml_block_is_hidden_to_its_end_and_no_further(block, spell):
    key = block.partition("\n")[0]
    hidden = Redactor().message(spell(f"db:\n  {block}\n  port: 1"))
    assert hidden.replace("\r", "") == spell(f"db:\n  {key}\n    <redacted>\n  port: 1").replace(
        "\r", ""
    )


@pytest.mark.parametrize(
    "code",
    ["\x1b[1;33m", "\x1b[38:5:1m", "\x1b(B", "\x1b]8;;file:a\x1b\\", "\\x1b[0m", "\\u001b[K"],
)
def test_a_message_loses_its_colours_and_the_secrets_between_them(code):
    redactor = Redactor()
    redactor.learn({"HF_TOKEN": "hf_0123456789"})
    text = code.join(["", "api_key", "=", "S3CRET", " or hf_01", "23456789", ""])
    assert redactor.message(text) == "api_key=<redacted> or <redacted>"


@pytest.mark.parametrize("value", ["['a', 'b']", "Secret('a)')", "{'a': ('', [1])}", "a(b)c"])
def test_a_value_in_brackets_is_hidden_to_its_end_and_no_further(value):
    assert Redactor().message(f"Args(api_key={value}, n=1)") == "Args(api_key=<redacted>, n=1)"


@pytest.mark.parametrize("text", ["auth:\n  password: S3CRET", "key=a(b password=S3CRET"])
def test_one_label_does_not_swallow_the_next(text):
    assert "S3CRET" not in Redactor().message(text)


def test_ordinary_words_mask_nothing():
    fields = {
        "model": "abfss://checkpoints@account/llama",
        "download_dir": "/data/checkpoints",
        "routing_key": "round_robin",
        "balance": "round_robin",
    }
    assert seen(**fields) == fields
    redactor = Redactor()
    redactor.fields({"flags": ["--hf-token", "S3CRET", "/models/llama"]})
    assert seen(redactor, model="/models/llama") == {"model": "/models/llama"}


def test_a_fields_own_choice_is_never_masked():
    clean = seen(api_key="round_robin", policy="round_robin", auth="kerberos", other="kerberos")
    assert list(clean.values()) == [Redacted(), "round_robin", "kerberos", "kerberos"]


def test_a_free_form_option_keeps_numbers_switches_and_harmless_keys():
    option = {"backend": ["UCX"], "n": 2, "on": True, "off": "False", "x": "bfloat16", "pass": 7}
    expected = {**option, "x": Redacted(), "pass": Redacted()}
    redactor = Redactor(SCHEMA)
    assert seen(redactor, extra=option, group={"x": "y", "extra": option}, dtype="bfloat16") == {
        "extra": expected,
        "group": {"x": "y", "extra": expected},
        "dtype": "bfloat16",
    }
    assert redactor.message("cannot use bfloat16") == "cannot use <redacted>"
    assert seen(extra='{"x": "y", "n": 2}') == {"extra": '{"x": "<redacted>", "n": 2}'}
    assert seen(extra=["--port", "80", "--x", b"y", "--z=y"]) == {
        "extra": ["--port", "80", "--x", Redacted(), "--z=<redacted>"]
    }
    assert (
        seen(extra={"backend": "redis://:S3CRET@h"})["extra"]["backend"] == "redis://<redacted>@h"
    )


def test_a_masked_value_compares_as_the_real_one_and_pickles_without_it():
    (value,) = Redactor(SCHEMA).fields({"extra": {"x": "S3CRET", "n": 1}}).values()
    assert b"S3CRET" not in pickle.dumps(value)
    value = pickle.loads(pickle.dumps(value))
    assert same(value, {"n": 1.0, "x": "S3CRET"})
    assert not same(value, {"n": True, "x": "S3CRET"})
    assert not same(value, Redactor(SCHEMA).fields({"extra": {"x": "other", "n": 1}})["extra"])


def test_only_what_is_surely_a_secret_cannot_be_declared():
    require(headers={"X-Tenant": "a"}, api_key_rotation_days=Untyped("30"))
    with pytest.raises(InvalidInput, match="secret"):
        require(variables=[{"name": "HF_TOKEN", "value": "S3CRET"}])


def test_which_types_are_maps_of_any_text():
    for kind in (dict, dict[str, Any] | None, list[dict[str, str]], dict[str, list[str]]):
        assert maps_to_text(kind)
    for kind in (str, list[str], dict[str, int], dict[str, dict[str, int]], Literal["a"]):
        assert not maps_to_text(kind)


@pytest.mark.parametrize(
    "piece",
    [
        "a",
        "a:",
        "a://",
        "://a:",
        "a:b@",
        " a:b",
        "key=",
        'key="',
        "key='",
        "--token ",
        "--token A ",
        "Bearer ",
        "Bearer a",
        "('key', '",
        "key=a,",
        "cookie: a=b; ",
        "key=s3cret{} ",
        "key=(",
        "key=(a1b2c3{} ",
        "key={{'a',",
        'key=(\\"',
        "key '",
        "value='",
        "--token=A ",
        "key:\n  a ",
        "  key: |\n",
        "/key=1",
        "key='''",
        "\x1b]",
        " ",
        "\\n",
        "-",
        "[",
        ".",
    ],
)
@pytest.mark.parametrize("start", ["", "Bearer --token"])
def test_hostile_text_takes_linear_time(start, piece):
    def seconds(size):
        text = start + "".join(piece.format(n) for n in range(size // len(piece)))[:size] + "@"
        started = time.process_time()
        Redactor().fields({"text": text})
        Redactor().message(text)
        return time.process_time() - started

    assert seconds(32_000) < 48 * seconds(2_000) + 0.05


secrets = st.from_regex(r"[A-Z][0-9][A-Za-z0-9]{4}[A-Za-z0-9_+/]{4,16}[a-z]", fullmatch=True)
NAMES = """
    api_key HF_TOKEN password clientSecret X-Api-Key key_2 token_github github_token_ro SASToken
    JWTToken github_pat api_key_for_backend
"""
names = st.sampled_from(NAMES.split())
words = st.sampled_from(["model", "routing_key", "stop_token", "tokenizer_path", "ssl_keyfile"])
harmless = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.sampled_from(["auto", "/data/keys", "abfss://data@account/x", "org/m@main", "tcp://*:1"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=3),
    max_leaves=8,
)
SHAPES = [
    lambda name, secret: {name: secret},
    lambda name, secret: {name: [secret]},
    lambda name, secret: [[name, secret]],
    lambda name, secret: [{"name": name, "value": secret}],
    lambda name, secret: ["run", f"--{name}", secret],
    lambda name, secret: [f"--{name}", "First0", secret],
    lambda name, secret: f"run --{name}={secret} -v",
    lambda name, secret: f"https://host/x?a=1&{name}={quote(secret, safe='')}",
    lambda name, secret: f"{name}: {secret}".encode(),
    lambda _, secret: f"Authorization: Custom {secret}",
    lambda _, secret: f"Bearer {secret}",
    lambda name, secret: {name: {"prod": secret}},
    lambda name, secret: {name: {secret: "alice"}},
    lambda name, secret: [(name.encode(), secret.encode())],
    lambda name, secret: [{"value": secret, "name": name}],
    lambda name, secret: f"run --{name}=First0 {secret}",
    lambda name, secret: [f"--{name}=First0", secret],
    lambda name, secret: f"invalid {name} '{secret}'",
    lambda _, secret: f"me:{secret}@dbhost",
    lambda _, secret: f"postgres://me:{secret}@host/db",
    lambda _, secret: f"me:{secret}@tcp(host:1)/db",
]
WRAPPERS = [
    lambda inner, beside: [beside, 0, inner],
    lambda inner, beside: {"a": beside, "b": inner},
    lambda inner, _: json.dumps({"a": inner}, default=bytes.decode),
]
wrappers = st.lists(st.sampled_from(WRAPPERS), max_size=3)


def wrapped(value, wrappers, beside):
    for wrap in wrappers:
        value = wrap(value, beside)
    return value


def leaks(secret, thing):
    return secret in repr(thing) or quote(secret, safe="") in repr(thing)


@given(secrets, names, st.sampled_from(SHAPES), wrappers, harmless)
def test_a_planted_secret_is_in_no_field_or_message(secret, name, shape, wrappers, beside):
    planted, redactor = shape(name, secret), Redactor()
    assert not leaks(secret, Redactor().message(f"failed on {planted}, twice"))
    assert not leaks(secret, seen(redactor, option=wrapped(planted, wrappers, beside)))
    assert not leaks(secret, redactor.message(f"cannot open /{secret}"))


spaces = st.text(" \t\n", max_size=3)
labels = st.sampled_from(["{0}{1}={2}", "{0}{1}:{2}", "'{0}'{1}:{2}", "--{0} {2}", "{0} =>{2}"])
brackets = st.sampled_from(["[{}]", "('a)', {})", "Secret({})", "{{'a': {}}}", "{{{}: 1}}"])


@given(secrets, names, labels, spaces, spaces, st.lists(brackets, max_size=3), st.booleans())
def test_no_space_or_bracket_parts_a_secret_from_its_label(
    secret, name, label, before, after, brackets, quoted
):
    value, redactor = repr(secret) if quoted else secret, Redactor()
    for bracket in brackets:
        value = bracket.format(value)
    for text in (label.format(name, before, after) + value, f"Bearer {after}{secret}"):
        assert not leaks(secret, Redactor().message(text))
        assert not leaks(
            secret, Redactor().message(f"Authorization:{before}Bearer {after}{secret}")
        )
        assert not leaks(secret, seen(redactor, option=text, path=f"/x/{secret}"))


@given(secrets, st.sampled_from([lambda s: {"prod": s}, lambda s: {s: "alice"}]), wrappers)
def test_a_secret_in_a_map_of_credentials_recurs_nowhere(secret, shape, wrappers):
    credentials = {"region": "us-east-1", "all": wrapped(shape(secret), wrappers, None)}
    clean = seen(path=f"/us-east-1/{secret}", credentials=credentials)
    assert clean["path"] == "/us-east-1/<redacted>"


@given(
    st.sampled_from(["MODEL_KEY", "S3_KEY", "key", "EXTERNAL_SECRETS_WEBHOOK_PORT_443_TCP_ADDR"]),
    st.lists(st.sampled_from(["meta-llama", "Llama-3", "Qwen3-A22B", "10.96.0.1"]), min_size=1),
)
def test_words_under_a_doubtful_name_mask_no_other_field(name, parts):
    text, redactor = "/".join(parts), Redactor()
    redactor.learn({name: text})
    clean = seen(redactor, path=f"s3://{text}7", a={name: text, "op": "In"}, b=f"{name}={text}")
    assert clean["path"] == f"s3://{text}7"


@given(secrets, st.sampled_from([str, str.encode, quote, lambda s: {s: 1}]), wrappers, harmless)
def test_a_known_secret_recurs_nowhere(secret, spell, wrappers, beside):
    assert not leaks(secret, seen(option=wrapped(spell(secret), wrappers, beside), token=secret))


@given(secrets, wrappers, harmless)
def test_no_text_under_an_unknown_key_leaves_a_free_form_option(secret, wrappers, beside):
    assert not leaks(secret, seen(extra=wrapped(secret, wrappers, beside)))


@given(secrets, names, st.sampled_from(SHAPES), st.dictionaries(words, harmless))
def test_harmless_values_stay_beside_a_secret(secret, name, shape, fields):
    clean = seen(**fields, option=shape(name, secret), extra={"x": "/data/keys"})
    assert {key: clean[key] for key in fields} == to_value(fields)


@pytest.mark.parametrize(
    "name",
    ["test-llama", "llama3-8b", "key=7", "llama:v1@main", "s3://models/run-8f3a2c91"],
)
def test_a_name_that_callers_are_told_stays_though_a_secret_reads_the_same(name):
    redactor = Redactor()
    redactor.learn({"S3_KEY": "run-8f3a2c91"})
    redactor.fields({"api_key": ["test", "llama3"]})
    assert redactor.public_name(name) == name
    for fields in ({"served_model_name": [name, "b"]}, {"weight_version": name}):
        assert redactor.fields(fields) == require(**fields).values == fields


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("https://me:S3?CRET@host/m", "https://<redacted>@host/m"),
        ("https://host/m?v=1&sig=S3CRET", "https://host/m?v=1&sig=<redacted>"),
        ("https://host/m?t=hf_0123456789", "https://host/m?t=<redacted>"),
    ],
)
def test_a_url_that_serves_as_a_name_loses_its_credentials(url, expected):
    redactor = Redactor()
    redactor.learn({"HF_TOKEN": "hf_0123456789"})
    assert redactor.public_name(url) == redactor.public_name(expected) == expected
    assert seen(redactor, served_model_name=url) == {"served_model_name": expected}
