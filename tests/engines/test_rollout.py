"""The rollout example on real SGLang, and what the history has of it."""

import subprocess
import sys

import pytest

from launchlink import KvEvents, PastEngine, Rejected, prefer, require
from tests.commands import as_json, launchlink
from tests.engines import harness
from tests.preloading import for_children


def test_a_rollout_and_its_history(client, served, folder):
    base = harness.free_port(20) // 10 + 1
    engine = for_children(harness.server(f"{base}{{n}}", chunked_prefill_size=256))
    env = {
        **harness.environment(harness.VERSIONS[-1], folder),
        "LAUNCHLINK_ADDRESS": client.address,
    }
    # SGLang refuses a page size that does not divide the chunk.
    example = [sys.executable, harness.ROOT / "examples" / "rollout.py", "32", "48", *engine]
    with harness.running(example, env, folder / "log") as rollout:
        try:
            assert rollout.wait(harness.BOOT) == 0
        except subprocess.TimeoutExpired:
            rollout.send_signal(2)  # Its engines are in process groups of their own.
            rollout.wait(60)
            raise
    assert "going back, since prod/0 failed" in (folder / "log").read_text()
    served.stop()
    served.start()
    boots = [entry for entry in client.history("prod/0") if isinstance(entry, PastEngine)]
    assert [boot.phase for boot in boots] == ["stopped", "stopped", "failed", "stopped"]
    found = {
        d["field"]: d for d in as_json("diff", f"prod/0@{boots[0].revision}", "prod/0", status=1)
    }
    assert (found["page_size"]["a"]["value"], found["page_size"]["b"]["value"]) == (1, 32)
    assert launchlink("get", "prod/0").stdout.count(" null ") < 10

    with pytest.raises(Rejected, match="did you mean max_total_tokens"):
        client.declare("prod", prefer(max_totl_tokens=8192), source="planner", next_start=True)
    with pytest.raises(Rejected, match="expected an integer"):
        client.declare("prod", require(page_size="large"), KvEvents(), source="rollout")
