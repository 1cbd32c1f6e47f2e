"""Secrets, from a kit's engine through a real service to its store."""

import dataclasses
import json
import pickle
import subprocess
from typing import Any

import pytest

from launchlink import BootRefused, InvalidInput, Redacted, Snapshot, require
from launchlink.compare import diff
from launchlink.engine import Engine, Pipeline, setting
from launchlink.model.values import Untyped
from launchlink.testing import ScriptedEngine
from tests.support import until

PGP = "-----BEGIN PGP PRIVATE KEY BLOCK-----\n\n"


def record(**settings):
    fields = [(key, Any, field) for key, field in settings.items()]
    return dataclasses.make_dataclass("Args", fields, frozen=True)()


def storage(default=None):
    return record(extra=setting(default, "io", remote=True, free_form=True, harmless=["backend"]))


def test_no_shape_of_secret_reaches_the_view_or_the_store(client, served, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_S3CRET_0")
    fields = {
        "variables": [{"name": "HF_TOKEN", "value": "S3CRET_1"}],
        "auth_header": "Bearer S3CRET_2",
        "header": "Authorization: ApiKey S3CRET_3",
        "command": ["--api-key", "S3CRET_4", "S3CRET_5"],
        "database": "user:S3CRET_6@tcp(h)/db",
        "tracing": "x-honeycomb-team=S3CRET_7",
        "api_key_2": "S3CRET_8",
        "private_key_pem": "S3CRET_9",
        "again": [{"S3CRET_8": 1}, b"S3CRET_5", "https://host/hf_S3CRET_0/model"],
    }
    args = record(**{key: setting(value, "io") for key, value in fields.items()})
    engine = Engine(Pipeline("kit", "1"), args, environment=client.declare("a", source="s").env)
    with pytest.raises(subprocess.CalledProcessError), engine:
        assert vars(engine.publish().io) == fields
        raise subprocess.CalledProcessError(1, ["dl", "--token", "S3CRET_10"])
    view = client.get("a")
    assert view.reason.startswith("CalledProcessError: Command '['dl', '--token', '<redacted>']'")
    assert view["again"] == [{"<redacted>": 1}, b"<redacted>", "https://host/<redacted>/model"]
    assert "S3CRET" not in json.dumps(view.to_json())
    assert b"tcp(h)/db" in served.stored_bytes()
    assert b"S3CRET" not in served.stored_bytes()


@pytest.mark.parametrize(
    ("said", "reason"),
    [
        ("cannot dial S3CRET_1", "cannot dial <redacted>"),
        ("os.environ['HF_TOKEN'] = 'S3CRET_2'", "os.environ['HF_TOKEN'] = '<redacted>'"),
        ("password: |\n  S3CRET_3\n  S3CRET_4\nport: 1", "password: |\n  <redacted>\nport: 1"),
        (f"{PGP}S3CRET_5\nS3CRET_6", f"{PGP}<redacted>"),
        ("\x1b[31mbad \x1b[33mapi_key\x1b[0m=\x1b[32mS3CRET_7\x1b[0m", "bad api_key=<redacted>"),
    ],
)
def test_a_reason_holds_no_secret_and_no_colour(client, served, monkeypatch, said, reason):
    monkeypatch.setenv("NATS_SERVER", "tls://S3CRET_1@nats:4222")
    engine = Engine(
        Pipeline("kit", "1"), storage(), environment=client.declare("a", source="s").env
    )
    with pytest.raises(RuntimeError), engine:
        engine.publish()
        raise RuntimeError(said)
    assert client.get("a").reason == f"RuntimeError: {reason}"
    assert b"S3CRET" not in served.stored_bytes()


@pytest.mark.parametrize("text", ["/ckpt/pass=3/hf", "step:1200@run.a"])
def test_a_checkpoints_name_can_be_declared_and_read(client, text):
    launch = client.declare("a", require(weights=text), source="s")
    with ScriptedEngine(launch.env, flags={"tokenizer": text}, defaults={"weights": ""}) as engine:
        engine.ready()
        view = client.get("a")
    assert view["weights"] == view["tokenizer"] == text


def test_diff_sees_what_only_looks_like_a_secret(client):
    def view(name, **flags):
        flags["model"] = "abfss://checkpoints@account/llama"
        with ScriptedEngine(client.declare(name, source="s").env, flags=flags) as engine:
            engine.resolve()
            return client.get(name)

    ours = {"download_dir": "/data/checkpoints", "routing_key": "round_robin", "stop_token": "a"}
    a, b = view("a", **ours), view("b", **dict.fromkeys(ours, "other"))
    assert {difference.field: difference.a.value for difference in diff(a, b)} == ours


def test_a_secret_setting_is_hidden_and_cannot_be_declared(client):
    args = record(licence=setting("S3CRET_1", "io", secret=True), path=setting("/S3CRET_1", "io"))
    launch = client.declare("a", require(licence=Untyped("S3CRET_2")), source="s")
    environment = {**launch.env, "LAUNCHLINK_ALLOW": "licence"}
    with pytest.raises(BootRefused, match="secrets cannot be declared") as refused:
        Engine(Pipeline("kit", "1"), args, environment=environment).publish()
    view = client.get("a")
    assert view.raw == {"licence": Redacted(), "path": "/<redacted>"}
    assert (view.receipts[0].outcome, view.receipts[0].declared) == ("rejected", Redacted())
    assert "S3CRET" not in repr((refused.value, view.receipts, view.history, view.reason))


@pytest.mark.parametrize(
    "options", [{"secret": True, "remote": True}, {"harmless": ["a"]}, {"harmless": "a"}]
)
def test_markings_that_make_no_sense_are_refused(options):
    with pytest.raises(InvalidInput):
        setting(None, "io", **options)


@pytest.mark.parametrize(("held", "outcome"), [("ours", "applied"), ("theirs", "overridden")])
def test_a_receipt_goes_by_the_real_value(client, held, outcome):
    def rule(draft):
        assert draft.extra == {"backend": "s3", "tenant": "ours"}
        return {"extra": {"tenant": held, "backend": "s3"}}

    launch = client.declare("a", require(extra={"backend": "s3", "tenant": "ours"}), source="s")
    with Engine(Pipeline("kit", "1", [rule]), storage(), environment=launch.env) as engine:
        if outcome == "applied":
            engine.publish()
        else:
            with pytest.raises(BootRefused, match="by rule"):
                engine.publish()
    (receipt,) = client.get("a").receipts
    assert (receipt,) == engine.receipts
    assert receipt.outcome == outcome
    assert receipt.effective == {"backend": "s3", "tenant": Redacted()}


def test_a_feature_builds_on_the_real_value(client):
    features = {Snapshot: lambda _, draft: {"extra": {**draft.extra, "n": 1}}}
    launch = client.declare("a", Snapshot(), source="s")
    pipeline = Pipeline("kit", "1", features=features)
    with Engine(pipeline, storage({"x": "S3CRET"}), environment=launch.env) as engine:
        assert engine.publish().io.extra == {"x": "S3CRET", "n": 1}
    assert client.get("a")["extra"] == {"x": Redacted(), "n": 1}


def test_a_child_hides_by_the_same_rules_and_its_receipts_are_right(client, served):
    launch = client.declare("a", require(extra={"x": "ours"}), source="s")
    with Engine(Pipeline("kit", "1"), storage(), environment=launch.env) as engine:
        child = pickle.loads(pickle.dumps(engine.publish()))
        for source, text, outcome in (("one", "S3CRET", "overridden"), ("two", "ours", "applied")):
            child.override(source, extra={"x": text})
            until(lambda s=source: s in [entry.source for entry in client.get("a").history])
            view = client.get("a")
            assert (view["extra"], view.receipts[0].outcome) == ({"x": Redacted()}, outcome)
    assert b"S3CRET" not in served.stored_bytes()
