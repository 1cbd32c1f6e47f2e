import json
import subprocess
import sys

from tests.support import ROOT, tool


def test_the_benchmarks_still_run(folder):
    """Their figures are for people to judge."""
    tool("etcd")
    parts = [f"--only={part}" for part in ("sglang", "kit", "burst", "writes")]
    options = ["--rounds=1", "--json", f"--chart={folder}/chart.svg"]
    printed = subprocess.check_output(
        [sys.executable, "-m", "benchmarks", *parts, *options], cwd=ROOT
    )
    assert [row["ratio"] > 0 for row in json.loads(printed)] == [True] * 5
    assert (folder / "chart.svg").read_text().count("<circle") == 5
