"""Stock Dynamo 1.6.1, with file discovery and no etcd or NATS."""

import contextlib
import importlib.util
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from launchlink import (
    EngineEnded,
    ForwardPassMetrics,
    GpuMemoryService,
    KvEvents,
    Snapshot,
    prefer,
    require,
)
from tests.engines import harness, releases, routing
from tests.engines.harness import BOOT, generate, running
from tests.support import LAUNCHLINK, until

PINNED = releases.DYNAMO_PIN["sglang"]


@pytest.fixture
def env(folder, client):
    return routing.environment(folder, "memory_saver")


def worker(**fields):
    flags = harness.flags(**harness.CPU, served_model_name="smol", **fields)
    return [sys.executable, "-m", "dynamo.sglang", *routing.PLANES, *flags]


def test_the_stock_frontend_and_worker_run_under_launchlink(client, env, folder):
    run = [*LAUNCHLINK, "run", "--name", "w", "--fpm", "--require", "page_size=16"]
    run += ["--kv-events", "--", *worker()]
    with routing.frontend(folder) as complete, running(run, env, folder / "log") as engine:
        view = client.ready("w", timeout=BOOT)
        assert routing.cards(folder), "it is ready, and has not registered"
        worker_id, metrics = routing.routed(complete, 16, folder)
        engine.terminate()
        engine.wait(120)

    assert metrics["worker_id"] == view["forward_pass_metrics_worker_id"] == worker_id
    assert (view.kv.event_block_size, view.raw["page_size"]) == (16, None)
    assert [(r.source, r.field, r.outcome) for r in view.receipts] == [
        ("dynamo.forward_pass_metrics", "forward_pass_metrics_ipc_name", "applied"),
        ("dynamo.forward_pass_metrics", "forward_pass_metrics_worker_id", "applied"),
        ("run", "page_size", "applied"),
        ("run", "enable_forward_pass_metrics", "applied"),
        ("run", "kv_events_config", "applied"),
    ]
    assert client.get("w").phase == "stopped"


def rejections(launch, env, folder, **fields):
    with running(worker(**fields), env, folder / "log") as engine:
        with pytest.raises(EngineEnded) as ended:
            launch.ready(timeout=BOOT)
        assert engine.wait(60) != 0
    return {r.field: r.reason for r in ended.value.view.receipts if r.outcome == "rejected"}


def test_what_would_be_dead_in_dynamo_is_rejected_with_the_remedy(client, env, folder):
    wants = require(disaggregation_mode="prefill", incremental_streaming_output=True)
    launch = client.declare("w", Snapshot(), ForwardPassMetrics(), wants, source="remote")
    without_switches = {k: v for k, v in launch.env.items() if not k.startswith("DYN_")}
    allowed = {"LAUNCHLINK_ALLOW": "disaggregation_mode"}
    rejected = rejections(launch, {**env, **without_switches, **allowed}, folder)
    assert rejected.keys() == {"snapshot", "forward_pass_metrics", "disaggregation_mode"}
    assert "DYN_SNAPSHOT_CONTROL_DIR" in rejected["snapshot"]
    assert "DYN_FORWARDPASS_METRIC_PORT" in rejected["forward_pass_metrics"]
    assert "pass --disaggregation-mode to the worker" in rejected["disaggregation_mode"]


def test_what_contradicts_dynamos_snapshot_stops_the_boot_naming_both(client, env, folder):
    wants = ForwardPassMetrics(), GpuMemoryService(), require(enable_memory_saver=False)
    launch = client.declare("w", *wants, source="remote")
    rejected = rejections(
        launch, {**env, **launch.env, "DYN_SNAPSHOT_CONTROL_DIR": str(folder)}, folder
    )
    assert rejected["enable_memory_saver"] == "contradicts dynamo.snapshot, which needs true"
    assert "dynamo.snapshot turns metrics off" in rejected["forward_pass_metrics"]
    assert "--load-format gms" in rejected["gpu_memory_service"]


def grpc_remains(pid, address):
    """Its threads, and connections that the service still has."""
    names = {path.read_text().strip() for path in Path(f"/proc/{pid}/task").glob("*/comm")}
    threads = {name for name in names if re.match("event_engine|grpc|lifeguard", name)}
    mine = {os.readlink(fd) for fd in Path(f"/proc/{pid}/fd").iterdir()}
    listed = subprocess.check_output(["ss", "--unix", "--no-header"], text=True).splitlines()
    peers = {
        f"socket:[{line.split()[7]}]" for line in listed if address.removeprefix("unix:") in line
    }
    return threads, mine & peers


def test_the_stock_worker_goes_through_a_snapshot(client, env, folder):
    (control := folder / "control").mkdir()
    launch = client.declare(
        "prod", Snapshot(), GpuMemoryService(), prefer(page_size=16), source="remote"
    )
    env = {**env, **launch.env, "LAUNCHLINK_ENGINE": "prod/{POD_NAME}", "POD_NAME": "origin"}
    env["PYTHONPATH"] += f":{harness.HERE}/stand_ins/gms"
    env["DYN_SNAPSHOT_CONTROL_DIR"] = str(control)
    events = {"publisher": "zmq", "endpoint": f"tcp://*:{harness.free_port()}"}
    with running(worker(load_format="gms", kv_events_config=events), env, folder / "log") as engine:
        until(lambda: client.list("prod"), BOOT)
        until(lambda: all(grpc_remains(engine.pid, client.address)))
        until((control / "ready-for-snapshot").exists, BOOT)
        for member in (engine, *psutil.Process(engine.pid).children(recursive=True)):
            assert grpc_remains(member.pid, client.address) == (set(), set())
        origin = client.get("prod/origin")
        assert (origin.phase, origin.kv) == ("standby", None)
        assert {r.source for r in origin.receipts} == {"dynamo.gms", "dynamo.snapshot", "remote"}
        assert {r.outcome for r in origin.receipts} == {"applied"}

        client.declare("prod", Snapshot(), prefer(page_size=32), source="remote")
        context = {"env": {"POD_NAME": "copy", "DYN_EVENT_PLANE_HOST": "127.0.0.2"}}
        (control / "restore-context.json").write_text(json.dumps(context))
        (control / "restore-complete").touch()
        copy = client.ready("prod/copy", timeout=120)
    assert copy.incarnation != origin.incarnation
    assert (copy.stale, copy.receipts, copy.kv.page_size) == (True, origin.receipts, 16)
    assert copy.kv.sources[0].endpoint.startswith("tcp://127.0.0.2:")


def test_a_publisher_of_its_own_catches_up_and_follows_a_restart(client, env, folder):
    port = harness.free_port()
    serve = [sys.executable, str(harness.package("1.0.1") / "bin" / "sglang"), "serve"]
    serve += harness.flags(**harness.CPU, port=port)
    env = {**harness.environment("1.0.1", folder), "LAUNCHLINK_ALLOW": "kv_events_config"}
    with contextlib.ExitStack() as stack:
        for size in (16, 32):
            launch = client.declare("plain", require(page_size=size), KvEvents(), source="test")
            with running(serve, {**env, **launch.env}, folder / "log"):
                launch.ready(timeout=BOOT)
                generate(port, tokens := harness.fresh_tokens(4 * size))
                if size == 16:  # Both start only after the traffic.
                    stack.enter_context(routing.publisher("plain", folder))
                    ask = stack.enter_context(routing.peer(folder))
                until(
                    lambda s=size, t=tokens, ask=ask: ask(block_size=s, tokens=t)["overlap"] == 4,
                    60,
                )
            launch.exited(-9)
            until(lambda s=size, t=tokens, ask=ask: not ask(block_size=s, tokens=t)["overlap"])


def test_each_field_that_dynamo_reads_before_the_engine_is_accounted_for():
    from launchlink.adapters.sglang.raw_reads import RAW_READS

    code = "from launchlink.adapters.sglang.under_dynamo import *; print(*EARLY_READS, *RAW_READS)"
    environment = harness.environment(PINNED, "")
    handled = set(
        subprocess.check_output([sys.executable, "-c", code], env=environment, text=True).split()
    )
    package = Path(importlib.util.find_spec("dynamo.sglang").origin).parent

    def reads(pattern, files):
        return {key for file in files for key in re.findall(pattern, file.read_text())}

    early = reads(
        r'(?:parsed_args|server_args)(?:\.|,\s*")(\w+)',
        [package / name for name in ("args.py", "main.py", "gateway.py", "init_llm.py")],
    )
    late = reads(r'(?:engine|manager|tm)\.server_args(?:\.|,\s*")(\w+)', package.rglob("*.py"))
    harmless = {
        *(
            "dist_timeout",
            "dp_size",
            "tp_size",
            "nccl_port",
            "log_level",
        ),  # Diffusion workers only.
        *("speculative_algorithm", "chunked_prefill_size", "disable_radix_cache"),  # Only written.
        *("max_running_requests", "enable_memory_saver"),
        *("dcp_size", "enable_trace"),  # Read again from the resolved configuration.
    }
    sources = (harness.package(PINNED) / "sglang/srt/arg_groups/fields").glob("*.py")
    fields = reads(r"(?m)^    (\w+): A\[", sources)
    assert early & fields - harmless - handled == set()
    assert late & fields - handled - RAW_READS[PINNED] == set()
