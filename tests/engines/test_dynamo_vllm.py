"""Dynamo's stock vLLM worker, with its frontend and its router."""

import json
import os

import pytest

from launchlink import EngineEnded, ForwardPassMetrics, Snapshot, prefer, require
from tests.engines import harness, releases, routing
from tests.engines.harness import BOOT, running
from tests.support import LAUNCHLINK, until


@pytest.fixture
def env(folder, client):
    pinned = releases.DYNAMO_PIN["vllm"]
    return {
        **harness.vllm_environment(pinned, folder, "no_vision", dynamo=True),
        "DYN_FILE_KV": routing.environment(folder)["DYN_FILE_KV"],
    }


def worker(**fields):
    flags = harness.flags(**harness.KERNEL_LESS, served_model_name="smol", **fields)
    return [harness.VLLM_PYTHON, "-m", "dynamo.vllm", *routing.PLANES, *flags]


def test_what_is_declared_is_in_effect_in_dynamo(client, env, folder):
    wants = require(enable_prefix_caching=True, stream_interval=8, max_loras=4)
    client.declare("w", wants, source="planner")
    run = [*LAUNCHLINK, "run", "--name", "w", "--fpm", "--require", "page_size=16"]
    run += ["--kv-events", "--", *worker(no_enable_prefix_caching=True, enable_lora=True)]
    env["DYN_FORWARDPASS_METRIC_PORT"] = str(harness.free_port())
    with routing.frontend(folder) as complete, running(run, env, folder / "log") as engine:
        view = client.ready("w", timeout=BOOT)
        (card,) = routing.cards(folder)
        worker_id, metrics = routing.routed(complete, 16, folder)
        engine.terminate()
        engine.wait(120)

    assert metrics["worker_id"] == worker_id
    assert {receipt.outcome for receipt in view.receipts} == {"applied"}
    config = card["runtime_config"]
    assert card["kv_cache_block_size"] == view.kv.event_block_size == 16
    assert (config["runtime_data"]["stream_interval"], config["max_gpu_lora_count"]) == (8, 4)
    assert (view.raw["enable_prefix_caching"], view.raw["scheduler_cls"]) == (False, None)
    assert (client.get("w").phase, view.notices) == ("stopped", ())


def test_what_would_be_dead_in_dynamo_is_rejected_with_the_remedy(client, env, folder):
    wants = Snapshot(), ForwardPassMetrics(worker_id="7"), require(model="other")
    launch = client.declare("w", *wants, source="s")
    env |= {**launch.env, "LAUNCHLINK_ALLOW": "model"}
    with running(worker(), env, folder / "log") as engine:
        with pytest.raises(EngineEnded) as ended:
            launch.ready(timeout=BOOT)
        assert engine.wait(60) != 0
    rejected = {receipt.field: receipt.reason for receipt in ended.value.view.receipts}
    assert "DYN_SNAPSHOT_CONTROL_DIR" in rejected["snapshot"]
    assert "its own worker id" in rejected["forward_pass_metrics"]
    assert "pass --model to the worker" in rejected["model"]


def test_a_declared_load_format_gets_dynamos_worker_and_its_write_is_its_own(client, env, folder):
    launch = client.declare("w", require(load_format="gms"), source="s")
    env |= {**launch.env, "LAUNCHLINK_ALLOW": "load_format"}
    # The boot ends when vLLM looks for that worker, which is not installed.
    with running(worker(), env, folder / "log"), pytest.raises(EngineEnded) as ended:
        launch.ready(timeout=BOOT)
    view = ended.value.view
    assert view["worker_cls"].endswith("GMSWorker")
    assert view.raw["worker_cls"] == harness.KERNEL_LESS["worker_cls"]
    assert view.explain("worker_cls").source == "dynamo"


def test_a_decode_goes_through_a_snapshot(client, env, folder):
    (control := folder / "control").mkdir()
    launch = client.declare("prod", Snapshot(), prefer(page_size=16), source="s")
    env |= {**launch.env, "LAUNCHLINK_ENGINE": "prod/{POD_NAME}", "POD_NAME": "origin"}
    env["DYN_SNAPSHOT_CONTROL_DIR"] = str(control)
    env["PYTHONPATH"] += f"{os.pathsep}{harness.HERE}/stand_ins/sleep_mode"
    with running(worker(disaggregation_mode="decode"), env, folder / "log") as engine:
        until(lambda: (control / "ready-for-snapshot").exists() or engine.poll(), BOOT)
        origin = client.get("prod/origin")
        assert (origin.phase, origin.detached, origin.kv) == ("standby", True, None)
        (control / "restore-context.json").write_text(json.dumps({"env": {"POD_NAME": "copy"}}))
        (control / "restore-complete").touch()
        copy = client.ready("prod/copy", timeout=120)
        assert routing.cards(folder)
    assert copy.incarnation != origin.incarnation
    assert {receipt.outcome for receipt in copy.receipts} == {"applied"}
    assert (copy.kv.page_size, copy.capacity.role) == (16, "decode")
