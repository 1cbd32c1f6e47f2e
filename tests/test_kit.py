import contextlib
import dataclasses
import logging
import multiprocessing
import os
import pathlib
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import ClassVar

import pytest

from examples.engine import PIPELINE, Args, allocate_cache
from launchlink import (
    BootRefused,
    Capacity,
    Client,
    GpuMemoryService,
    InvalidInput,
    KvDescription,
    MetricsSource,
    NameInUse,
    Redacted,
    Server,
    Snapshot,
    SourcesMissing,
    Transfer,
    Unreachable,
    WrongPhase,
    prefer,
    require,
)
from launchlink.compare import check
from launchlink.engine import Engine, Final, Pipeline, setting
from launchlink.testing import Conformance, ScriptedEngine
from tests.support import EXAMPLE_ENGINE, Served, process, until, watching


def with_steps(*steps):
    return dataclasses.replace(PIPELINE, steps=steps, derived={})


def test_it_resolves_without_a_service_and_opens_nothing():
    before = set(threading.enumerate())
    args = Args()
    config = Engine(PIPELINE, args).publish()
    assert (config.schedule.page_size, config.exec.kernel.attention_backend) == (64, "paged")
    assert config.memory.pages == 64
    assert args == Args()
    assert set(threading.enumerate()) <= before


def test_history_has_local_declarations_first_then_plugins_and_steps_by_source(client):
    launch = client.declare("a", prefer(max_total_tokens=128), source="remote")
    with Engine(PIPELINE, Args(), environment=launch.env) as engine:
        engine.declare("local", page_size=7)
        engine.publish()
        engine.flush()
        view = client.get("a")
    sources = [entry.source for entry in view.history]
    assert sources == ["local", "remote", "platform", "paged_backend_needs_16"]
    assert (view.phase, view.kv) == ("resolved", None)
    assert str(view.receipts[0]) == (
        "local declares page_size=7: overridden, set to 64 by paged_backend_needs_16"
    )


def test_a_step_can_end_the_pipeline():
    steps = with_steps(lambda _: Final(page_size=2), lambda _: {"page_size": 3})
    assert Engine(steps, Args()).publish().schedule.page_size == 2


def test_a_step_can_only_return_decisions_on_known_fields():
    def assigns(draft):
        draft.page_size = 2

    with pytest.raises(AttributeError, match="returns"):
        Engine(with_steps(assigns), Args()).publish()
    with pytest.raises(InvalidInput, match="did you mean page_size"):
        Engine(with_steps(lambda _: {"pagesize": 2}), Args()).publish()


def test_nothing_can_change_a_list_in_the_record():
    @dataclasses.dataclass(frozen=True)
    class Record:
        sizes: list[int] = setting([1], "graph")  # noqa: RUF009

    record = Record()
    config = Engine(Pipeline("k", "1", [lambda draft: draft.sizes.append(2)]), record).publish()
    config.graph.sizes.append(3)
    assert record.sizes == [1]


def test_resolution_happens_once_and_a_failed_one_is_not_retried():
    runs = []
    engine = Engine(with_steps(runs.append), Args())
    assert engine.publish() is engine.publish()
    assert len(runs) == 1

    record = Args()
    with pytest.raises(ZeroDivisionError):
        Engine(with_steps(lambda _: 1 / 0), record).publish()
    with pytest.raises(WrongPhase, match="not retried"):
        Engine(PIPELINE, record).publish()
    assert Engine(PIPELINE, Args()).publish().schedule.page_size == 64


def test_after_publish_only_override_changes_a_field_and_watchers_hear_of_it(client):
    launch = client.declare("a", require(max_total_tokens=640), source="s")
    with Engine(PIPELINE, Args(), environment=launch.env) as engine:
        config = engine.publish()
        with pytest.raises(WrongPhase, match="override"):
            engine.declare("late", page_size=16)
        with pytest.raises(AttributeError, match="read-only"):
            config.schedule.page_size = 16
        with pytest.raises(InvalidInput):
            config.override("tuner", page_size=16, typo=1)
        with config.scoped(page_size=32):
            assert config.memory.pages == 20
        engine.ready(allocate_cache(config))
        config.override("tuner", max_total_tokens=128)
        assert config.memory.pages == 2
        engine.flush()
        view = client.get("a")
    assert (view.phase, view["page_size"], view["max_total_tokens"]) == ("ready", 64, 128)
    assert (view.receipts[0].outcome, view.receipts[0].by) == ("overridden", "tuner")


def in_child(config):
    config.override("child", weight_version=f"{config.memory.pages} pages")


def test_the_config_pickles_to_a_child_whose_override_reaches_watchers(client):
    env = client.declare("a", source="s").env
    with Engine(PIPELINE, Args(), environment=env) as engine, watching(client.address) as next_view:
        child = multiprocessing.get_context("spawn").Process(
            target=in_child, args=[engine.publish()]
        )
        child.start()
        child.join()
        view = next_view(lambda view: view.fields.get("weight_version") == "64 pages")
    assert view.explain("weight_version").source == "child"


@pytest.mark.parametrize(
    ("wants", "message"),
    [
        ([require(page_size=7)], "set to 64 by paged_backend_needs_16"),
        ([prefer(page_sise=16)], "did you mean page_size"),
        ([require(load_format="x")], "LAUNCHLINK_ALLOW"),
        ([GpuMemoryService(), require(enable_weights_cpu_backup=True)], "not supported here"),
        ([Snapshot(), require(enable_memory_saver=False)], "contradicts"),
    ],
)
def test_a_boot_stops_and_the_view_says_why(client, wants, message):
    launch = client.declare("a", *wants, source="s")
    with pytest.raises(BootRefused, match=message) as refusal:
        Engine(PIPELINE, Args(), environment=launch.env).publish()
    view = client.get("a")
    assert (view.phase, view.reason) == ("failed", str(refusal.value))


def test_a_feature_that_the_engine_does_not_know_is_rejected(client):
    env = client.declare("a", Snapshot(), source="s").env
    with pytest.raises(BootRefused, match="plain has no such feature"):
        Engine(Pipeline("plain", "1"), Args(), environment=env).publish()


def test_an_error_becomes_the_reason_without_its_secrets(client, served):
    engine = Engine(
        PIPELINE, Args(api_key="S3CRET"), environment=client.declare("a", source="s").env
    )
    with pytest.raises(RuntimeError), engine:
        engine.publish()
        raise RuntimeError("S3CRET was refused")
    view = client.get("a")
    assert (view.reason, view["api_key"]) == ("RuntimeError: <redacted> was refused", Redacted())
    assert b"S3CRET" not in served.stored_bytes()


def test_at_boot_it_waits_and_then_stops_with_the_cause(client, folder):
    env = {**client.declare("a", source="s").env, "LAUNCHLINK_TIMEOUT": "0.2"}
    with pytest.raises(Unreachable):
        ScriptedEngine({**env, "LAUNCHLINK_ADDRESS": f"unix:{folder}/absent"}).resolve()
    with pytest.raises(SourcesMissing, match="from planner"):
        ScriptedEngine({**env, "LAUNCHLINK_EXPECT": "s,planner"}).resolve()
    with ScriptedEngine(env) as holder:
        holder.resolve()
        with pytest.raises(NameInUse):
            ScriptedEngine(env).resolve()


def test_an_engine_that_starts_first_gets_the_declaration(client, caplog):
    env = {"LAUNCHLINK_ADDRESS": client.address, "LAUNCHLINK_ENGINE": "a", "LAUNCHLINK_EXPECT": "s"}
    with ScriptedEngine(env) as engine, ThreadPoolExecutor() as pool:
        booted = pool.submit(engine.ready)
        until(lambda: "declaration from s" in caplog.text)
        launch = client.declare("a", require(page_size=8), source="s")
        booted.result()
        assert launch.ready().kv.page_size == 8


def test_it_serves_through_an_outage_and_then_reports_its_latest_state(client, served):
    with Engine(PIPELINE, Args(), environment=client.declare("a", source="s").env) as engine:
        config = engine.publish()
        served.stop()
        engine.ready(allocate_cache(config))
        config.override("trainer", weight_version="2")
        assert not engine.flush(0.1)
        served.start()
        assert client.ready("a")["weight_version"] == "2"


def test_a_replaced_engine_serves_on_and_leaves_its_successor_alone(client, caplog):
    launch = client.declare("a", source="s")
    with Engine(PIPELINE, Args(), environment=launch.env) as old, ScriptedEngine(launch.env) as new:
        config = old.publish()
        launch.exited(1)
        new.ready()
        with caplog.at_level(logging.WARNING):
            config.override("test", page_size=16)
            until(lambda: "was replaced" in caplog.text)
        old.end()
        assert config.schedule.page_size == 16
        assert (client.get("a").kind, client.get("a").phase) == ("scripted", "ready")


def test_renewals_keep_an_engine_alive_and_a_killed_one_is_lost(folder):
    with Served(folder, lease=1) as served, Client(served.address) as client:
        alive, killed = (client.declare(name, source="s") for name in ("alive", "killed"))
        with ScriptedEngine(alive.env) as engine:
            engine.ready()
            before = client.get("alive")
            with process(EXAMPLE_ENGINE, env={**os.environ, **killed.env, "TMPDIR": str(folder)}):
                killed.ready()
            until(lambda: client.get("killed").phase == "lost")
            assert client.get("alive") == before


def test_fields_too_large_to_report_do_not_hide_the_engine(client):
    huge = {f"field_{number}": "x" * 100_000 for number in range(20)}
    with ScriptedEngine(client.declare("a", source="s").env, defaults=huge) as engine:
        engine.ready()
        view = client.get("a")
    assert view.kv.page_size == 1
    assert "the fields are left out" in view.notices[0]


def test_values_too_large_to_report_do_not_hide_their_receipts(client):
    keys = [f"field_{number}" for number in range(12)]
    launch = client.declare("a", prefer(**dict.fromkeys(keys, "")), source="s")
    with ScriptedEngine(launch.env, flags=dict.fromkeys(keys, "x" * 100_000)) as engine:
        engine.ready()
        view = client.get("a")
    assert (view.phase, view.kv.page_size) == ("ready", 1)
    assert [receipt.by for receipt in view.receipts] == ["operator"] * 12
    assert "long values and notices are left out" in view.notices[0]


def test_ready_keeps_what_it_is_not_given(client):
    kv, capacity = KvDescription(8, 8, 1, "float16"), Capacity(1, 1, 1)
    metrics = (MetricsSource(0, "ipc://metrics"),)
    with Engine(PIPELINE, Args(), environment=client.declare("a", source="s").env) as engine:
        engine.publish()
        engine.ready(kv, metrics=metrics)
        engine.ready(capacity=capacity)
        engine.flush()
        view = client.get("a")
        assert (view.kv, view.metrics, view.capacity) == (kv, metrics, capacity)
        engine.ready(metrics=[])
        engine.flush()
        assert (client.get("a").kv, client.get("a").metrics) == (kv, ())


def test_a_feature_hands_the_engine_its_own_objects(client):
    own = {"load_format": pathlib.Path("/a"), "api_key": "made-by-the-feature"}
    pipeline = dataclasses.replace(PIPELINE, features={Snapshot: lambda *_: own})
    with Engine(pipeline, Args(), environment=client.declare("a", Snapshot(), source="s").env) as e:
        config = e.publish()
    assert (config.model.load_format, config.serving.api_key) == tuple(own.values())
    assert client.get("a")["api_key"] == Redacted()


def test_a_pickled_config_holds_no_secret_of_the_environment(client, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_0123456789")
    with Engine(PIPELINE, Args(), environment=client.declare("a", source="s").env) as engine:
        assert b"hf_0123456789" not in pickle.dumps(engine.publish())


def test_a_bad_report_fails_its_caller_and_not_the_connection(client):
    with pytest.raises(InvalidInput, match="dtype must be text"):
        KvDescription(1, 1, 1, object())
    with Engine(PIPELINE, Args(), environment=client.declare("a", source="s").env) as engine:
        config = engine.publish()
        with pytest.raises(InvalidInput, match="bad source"):
            config.override(3, page_size=2)
        with pytest.raises(TypeError):
            engine.ready(allocate_cache(config), metrics=["ipc://a"])
        engine.ready(allocate_cache(config))
        assert engine.flush()


def test_standby_and_back(client):
    with ScriptedEngine(client.declare("a", source="s").env) as engine:
        engine.ready()
        engine.standby()
        assert client.get("a").phase == "standby"
        engine.ready()
        assert client.get("a").phase == "ready"


class TestConformance(Conformance):
    guarded: ClassVar = {"load_format": "mine"}
    overruled: ClassVar = {"page_size": 7}

    def resolve(self, env, page_size, secret):
        try:
            with Engine(
                PIPELINE, Args(page_size=page_size, api_key=secret), environment=env
            ) as engine:
                engine.publish()
        except BootRefused:
            return False
        return True


def test_the_conformance_suite_fails_an_engine_that_boots_on_regardless():
    class Careless(TestConformance):
        def resolve(self, *arguments):
            return super().resolve(*arguments) or True

    with pytest.raises(AssertionError):
        Careless().test_a_typo_stops_the_boot_even_if_only_preferred()


def test_a_flush_may_have_no_limit(client):
    with Engine(PIPELINE, Args(), environment=client.declare("a", source="s").env) as engine:
        engine.publish()
        engine.standby()
        assert engine.flush(float("inf"))
        assert client.get("a").phase == "standby"


def test_check_goes_by_the_facts_that_a_kit_engine_states(client):
    with contextlib.ExitStack() as running:
        for role, size in (("prefill", 16), ("decode", 32)):
            env = client.declare(role, source="s").env
            engine = running.enter_context(Engine(PIPELINE, Args(), environment=env))
            engine.publish()
            engine.ready(
                capacity=Capacity(8, 1, 1, role=role),
                server=Server(models=("m",)),
                transfer=Transfer("mine", {"size": size}),
            )
            assert engine.flush()
        views = client.list()
    assert [(view.model, view.role) for view in views] == [("m", "decode"), ("m", "prefill")]
    assert [(each.rule, each.field) for each in check(views)] == [("prefill-decode", "size")]
