"""Real engines in observe mode, and releases that are too old, boot as if there were no plugin."""

import subprocess
import sys
from subprocess import PIPE, STDOUT

import pytest

from launchlink import Client, ForwardPassMetrics, GpuMemoryService, require
from launchlink.adapters.dynamo.switches import METRICS_PORT
from tests.engines import harness, releases
from tests.engines.forks import forker
from tests.support import PATIENCE, Served, until

KINDS = ["sglang", "vllm"]
OBSERVE = {"LAUNCHLINK_MODE": "observe", "LAUNCHLINK_ENGINE": "prod/0"}
# These differ between any two boots.
VOLATILE = {"SGLANG_RUN_ID"}


def state_of(engine):
    """What it answered, its resolved values, and its variables."""
    state = engine.ask(do="state")
    both = {**state["values"], **state["env"], "tokens of the answer": engine.tokens}
    return {k: v for k, v in both.items() if k not in VOLATILE and not k.startswith("LAUNCHLINK_")}


def our_lines(output):
    """A traceback through our code would add to these."""
    return [line for line in output.splitlines() if "launchlink" in line.lower()]


@pytest.mark.parametrize("kind", KINDS)
def test_it_boots_with_no_service_appears_later_and_takes_no_declaration(kind, folder):
    # Each feature could be applied here, so only the mode keeps it out.
    options = {"dynamo": True} if kind == "vllm" else {}
    common = {METRICS_PORT: str(harness.free_port())}
    wants = [require(page_size=32), ForwardPassMetrics(worker_id="w")]
    wants += [GpuMemoryService()] * (kind == "sglang")  # vLLM's would displace the tests' worker.
    served = Served(folder)
    env = {**common, **OBSERVE, "LAUNCHLINK_ADDRESS": served.address}

    def check(engine, client, name):
        until(lambda: {r.outcome for r in client.get(name).receipts} - {"pending"})
        view = client.ready(name, timeout=PATIENCE)
        assert {r.outcome for r in view.receipts} == {"overridden"}, view.receipts
        metrics = {"sglang": "enable_forward_pass_metrics", "vllm": "scheduler_cls"}[kind]
        assert {"page_size", metrics} <= {r.field for r in view.receipts}
        assert (view.mode, view.kind, view.notices, view.metrics) == ("observe", kind, (), ())
        real = plain["page_size" if kind == "sglang" else "cache.block_size"]
        assert view["page_size"] == view.kv.page_size == real != 32
        assert state_of(engine) == plain

    with forker(kind, folder, "gms", "memory_saver", **options) as boot:
        with boot(common) as engine:
            assert engine.tokens, boot.log.read_text()
            plain = state_of(engine)
        with boot(env) as engine:
            assert engine.tokens, boot.log.read_text()
            assert state_of(engine) == plain
            with served, Client(served.address) as client:
                assert client.ready("prod/0", timeout=PATIENCE).receipts == ()
                client.declare("prod", *wants, source="planner")
                check(engine, client, "prod/0")
                (said,) = our_lines(boot.log.read_text())
                assert "no launchlink service answers" in said
        # This time the declaration is there before the engine's rules run.
        with (
            served,
            Client(served.address) as client,
            boot({**env, "LAUNCHLINK_ENGINE": "prod/1"}) as engine,
        ):
            assert engine.tokens, boot.log.read_text()
            check(engine, client, "prod/1")
            assert our_lines(boot.log.read_text()) == []


# This SGLang cannot go further beside the libraries that the supported releases need.
LOADS = {
    "sglang": "from sglang.srt.plugins import load_plugins; load_plugins()",
    "vllm": f"import vllm; vllm.LLM(**{harness.KERNEL_LESS})",
}


@pytest.mark.parametrize(("kind", "release"), releases.TOO_OLD.items())
def test_a_release_that_is_too_old_gets_one_line(kind, release, client, folder):
    why = f"{kind} {release} is too old: launchlink needs {releases.supported(kind)[0]} or later"
    launch = client.declare("prod/0", require(page_size=32), source="planner")
    python, base = sys.executable, harness.environment
    if kind == "vllm":
        python, base = harness.VLLM_PYTHON, harness.vllm_environment

    def run(env):
        command, env = [python, "-c", LOADS[kind]], {**base(release, folder), **env}
        done = subprocess.run(command, env=env, stdout=PIPE, stderr=STDOUT, text=True)
        (said,) = our_lines(done.stdout)
        return done.returncode, said

    undeclared = {"LAUNCHLINK_ADDRESS": client.address, "LAUNCHLINK_ENGINE": "other"}
    for env in ({**launch.env, **OBSERVE}, undeclared):
        assert run(env) == (0, f"launchlink does not follow this engine: {why}")
    assert why in client.get("other").notices[0]
    stopped, view = run(launch.env), client.get("prod/0")
    assert stopped == (1, f"launchlink stopped the boot: {view.reason}")
    assert view.phase == "failed" and why in view.reason
