"""Whole boots of real SGLang."""

import json
import os
import shutil
import subprocess
import sys
import urllib.request
from dataclasses import replace

import pytest

from launchlink import (
    EngineEnded,
    GpuMemoryService,
    KvDescription,
    Opaque,
    Server,
    Snapshot,
    TooLate,
    prefer,
    require,
)
from launchlink.compare import diff, view_from_json
from launchlink.streams import block_hashes
from tests.commands import as_json, launchlink
from tests.engines import harness
from tests.engines.harness import BOOT, fresh_tokens, generate, running
from tests.preloading import for_children
from tests.streaming import caught_up, first_busy_pass


@pytest.mark.sampled_on(*harness.VERSIONS[1:])
def test_run_boots_a_server_whose_view_leads_to_real_events_and_metrics(
    version, client, served, folder
):
    port = harness.free_port()
    engine = harness.server(port, served_model_name="smol", api_key="SECRET-KEY")
    if version == harness.VERSIONS[-1]:
        engine[1:3] = [str(harness.package(version) / "bin" / "sglang"), "serve"]
    run = ["run", "--name", "demo/0", "--fpm", "--require", "page_size=16", "--kv-events"]
    run += ["--", *for_children(engine)]
    env = {**harness.environment(version, folder), "LAUNCHLINK_ADDRESS": client.address}
    with running([sys.executable, "-m", "launchlink", *run], env, folder / "log") as process:
        view = client.ready("demo/0", timeout=BOOT)
        # At once: `ready` means that it takes requests.
        assert len(generate(port, fresh_tokens(8), "SECRET-KEY")["output_ids"]) == 4
        assert (view.kind, view.version, view.raw["page_size"]) == ("sglang", version, None)
        assert (view.kv.page_size, view.kv.event_block_size, view.kv.total_blocks) == (16, 16, 128)
        assert (view.kv.dtype, view.kv.bigram, view.capacity.context_length) == (
            "bfloat16",
            False,
            512,
        )
        assert {receipt.outcome for receipt in view.receipts} == {"applied"}

        def stir():
            generate(port, fresh_tokens(40), "SECRET-KEY")

        assert view.server == Server(f"http://127.0.0.1:{port}", (), ("smol",), (), "default")
        prompt = fresh_tokens(70)
        for salt in (None, "tenant"):
            generate(port, prompt, "SECRET-KEY", cache_salt=salt)
        hashes = block_hashes(view.kv, prompt) + block_hashes(view.kv, prompt, "tenant")
        assert len(set(hashes)) == 8
        caught_up(client.address, "demo", hashes)
        assert first_busy_pass(client.address, "demo", stir).dp_rank == 0

        flags = engine[3:]
        planned = as_json("plan", "--gpu", "cpu", *run[3:7], "--", *flags, env=env)
        agrees_with_boot(view_from_json(planned), view)

        looks_the_same_from_outside(view, folder)

        with pytest.raises(TooLate):
            client.declare("demo", require(stream_interval=4), source="late")
        process.terminate()
        assert process.wait(120) == 0
    assert client.get("demo/0").phase == "stopped"
    assert b"SECRET" not in served.stored_bytes()


def looks_the_same_from_outside(view, folder):
    """By its /server_info alone, which holds the API key."""
    url, key = view.server.url, {**os.environ, "SGLANG_API_KEY": "SECRET-KEY"}
    assert "SGLANG_API_KEY" in launchlink("get", url, status=1).stderr
    shown = as_json("get", url, env=key)
    assert "SECRET" not in json.dumps(shown)
    outside = view_from_json(shown)
    assert outside.kv == KvDescription(16, 16, view.kv.total_blocks, None)
    assert (outside.mode, outside["attention_backend"]) == ("outside", view["attention_backend"])
    request = urllib.request.Request(
        f"{url}/server_info", None, {"Authorization": "Bearer SECRET-KEY"}
    )
    with harness.DIRECT.open(request) as answer:
        (saved := folder / "info.json").write_bytes(answer.read())
    assert as_json("diff", saved, url, env=key) == []
    assert "events of" in launchlink("check", "--block-size", "64", saved, status=1).stdout


def agrees_with_boot(plan, boot):
    """On every field that is not generated, or changed by a scheduler after publish."""
    sources = [entry.source for entry in plan.history]
    later = {
        key
        for entry in boot.history
        if entry.source not in (*sources, "run")
        for key in entry.fields
    }
    assert {"pp_max_micro_batch_size"} <= later and len(later) < 6
    differing = {difference.field for difference in diff(plan, boot, noise=True)}
    differing -= {"$FLASHINFER_WORKSPACE_BASE"}  # `sglang serve` sets that itself.
    assert differing == {*later, "random_seed", "kv_events_config"}  # That has the boot's folder.
    unknown = {"endpoint": "ipc:///FOLDER/inproc-events"}
    unknown["replay_endpoint"] = "ipc:///FOLDER/inproc-replay"
    sockets = tuple(replace(source, **unknown) for source in boot.kv.sources)
    assert plan.kv == replace(boot.kv, total_blocks=None, dtype=None, sources=sockets)


@pytest.mark.sampled_on(harness.VERSIONS[0])
def test_an_offline_engine_takes_snapshot_and_gms(version, client, folder):
    wants = Snapshot(), GpuMemoryService(), prefer(page_size=8, stream_interval=4)
    launch = client.declare("offline", *wants, source="dynamo")
    env = {**harness.environment(version, folder, "gms", "memory_saver"), **launch.env}
    arguments = json.dumps({**harness.CPU, "stream_interval": 1})
    command = [sys.executable, "-m", "tests.engines.offline", arguments]
    with running(command, env, folder / "log") as process:
        view = launch.ready(timeout=BOOT)
        process.communicate(b"The capital of France is\n", timeout=120)
        assert process.returncode == 0
    assert "generated [" in (folder / "log").read_text()
    assert view.kv.page_size == 8
    assert view["load_format"] == Opaque("gpu_memory_service.loader.GMSModelLoader")
    assert [(r.field, r.by) for r in view.receipts if r.outcome != "applied"] == [
        ("stream_interval", "operator")
    ]
    assert (folder / "gms-loader").exists()
    assert (folder / "region-kv_cache").exists()
    restored = client.get("offline")
    assert (restored.phase, restored.previous.incarnation) == ("stopped", view.incarnation)


def test_a_scheduler_that_crashes_gives_the_launcher_its_reason(client, folder):
    shutil.copytree(harness.MODEL, folder / "model", ignore=shutil.ignore_patterns("*.safetensors"))
    launch = client.declare("broken", source="dynamo")
    command = harness.server(harness.free_port(), model_path=folder / "model")
    with (
        running(command, {**harness.environment("0.5.21", folder), **launch.env}, folder / "log"),
        pytest.raises(EngineEnded, match="Cannot find any model weights"),
    ):
        launch.ready(timeout=BOOT)


def test_a_requirement_that_a_scheduler_overrides_while_it_starts_stops_the_boot(client, folder):
    wants = require(disable_chunked_prefix_cache=False, max_running_requests=4000)
    launch = client.declare("late", wants, require(max_total_tokens=2047, page_size=16), source="s")
    env = {**harness.environment("1.0.1", folder), **launch.env}
    with running(harness.server(harness.free_port()), env, folder / "log") as process:
        with pytest.raises(EngineEnded) as ended:
            launch.ready(timeout=BOOT)
        assert process.wait(120) == 1
    assert [(r.field, r.effective, r.by) for r in ended.value.view.receipts if r.by] == [
        ("disable_chunked_prefix_cache", True, "model_runner.chunked_prefix_cache_gate"),
        ("max_running_requests", 1016, "scheduler.cutback"),
    ]


def python(version, folder, code, **env):
    env = {**harness.environment(version, folder), **env}
    return subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True)


def test_without_a_name_the_plugin_does_nothing(version, folder):
    code = """if True:
        import os, sys
        from sglang.srt.plugins import load_plugins
        from sglang.srt.server_args import ServerArgs
        def state():
            opened = [os.listdir(f"/proc/self/{kind}") for kind in ("fd", "task")]
            return opened, list(sys.meta_path), ServerArgs.resolve_once
        before = state()
        load_plugins()
        assert "launchlink.adapters.sglang" in sys.modules and "grpc" not in sys.modules
        assert state() == before
    """
    result = python(version, folder, code)
    assert result.returncode == 0, result.stderr


def test_a_process_loads_little_until_it_resolves_an_engine(folder):
    """Each of SGLang's children loads the plugin, and the slowest one delays the boot."""
    code = """if True:
        import os, sys
        from sglang.srt.plugins import load_plugins
        os.environ.update(LAUNCHLINK_ENGINE="a", LAUNCHLINK_MODE="observe")
        load_plugins()
        assert "launchlink.adapters.sglang.plugin" in sys.modules
        assert not {"launchlink.model.secrets", "launchlink.wire"} & set(sys.modules)
    """
    result = python(harness.VERSIONS[-1], folder, code)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(
    ("code", "message"),
    [
        (
            "del ServerArgs.resolve_once; load_plugins()",
            "this version has no sglang.srt.server_args:ServerArgs.resolve_once",
        ),
        (
            "import os; os.environ['LAUNCHLINK_ADDRESS'] = 'unix:/no/such.sock';"
            "load_plugins(); ServerArgs(model_path='dummy').resolve_once()",
            "stopped the boot: no launchlink service answers at unix:/no/such.sock",
        ),
        (
            "a = ServerArgs(model_path='dummy'); a.resolve_once(); load_plugins();"
            "from sglang.srt.runtime_context import publish; publish(a, role='tokenizer')",
            "resolved before the plugin loaded",
        ),
    ],
)
def test_a_boot_that_declarations_cannot_reach_stops_in_one_line(client, folder, code, message):
    imports = "from sglang.srt.plugins import *; from sglang.srt.server_args import ServerArgs;"
    env = client.declare("a", prefer(page_size=16), source="s").env
    result = python("0.5.21", folder, imports + code, LAUNCHLINK_TIMEOUT="0", **env)
    assert result.returncode == 1
    assert message in result.stderr
    assert "Traceback" not in result.stderr
