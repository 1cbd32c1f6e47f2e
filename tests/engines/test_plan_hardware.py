"""No plan asks the real machine, and each gets the pretended GPU's answer.

`make test-releases` runs this file on every release. Else it takes the newest.
"""

import os
import subprocess
from unittest import mock

import pytest

from launchlink.planning import CannotPlan, plan
from tests.engines import harness, releases
from tests.engines.planning import Wired, planner

# The event block sizes of real engines on an H100, in the oldest and the newest vLLM.
VLLM = {
    "llama-small": (16, 64),
    "v3-small -tp 8": (16, 64),
    "v3.2-small -tp 8": (64, 64),
    "next-small -tp 2": (544, 576),
    "qwen3.5-small --language-model-only": (784, 832),
}
SGLANG = ["llama-small", "v3.2-small --tp-size 8", "next-small", "gpt-oss-mxfp4", "qwen3-vl"]


@pytest.mark.parametrize(("kind", "version"), releases.ENDS_OR_ALL)
@pytest.mark.sampled_on(harness.VERSIONS[-1], harness.VLLM_VERSIONS[-1])
def test_no_probe_reaches_the_machine(kind, version, models, tmp_path):
    commands = {c: c for c in SGLANG}
    if kind == "vllm":
        commands = {c: f"{c} --enable-prefix-caching" for c in VLLM}
    plans = planner(kind, version, "h100", models, tmp_path, commands)
    assert {name: getattr(plan, "reason", plan) for name, plan in plans.items()} == dict.fromkeys(
        commands, ""
    )
    if kind == "sglang":
        assert plans["llama-small"]["attention_backend"] == "fa3"
    elif (kind, version) in releases.ENDS:
        end = version != releases.supported(kind)[0]
        assert {name: plan.kv.event_block_size for name, plan in plans.items()} == {
            name: sizes[end] for name, sizes in VLLM.items()
        }
        assert "mamba" in {group.kind for group in plans["next-small -tp 2"].kv.groups}
        assert plans["llama-small"].kv.hashing.algorithm == "sha256"


def test_vllm_is_not_planned_for_a_gpu_without_triton(models, tmp_path):
    env = harness.vllm_environment(harness.VLLM_VERSIONS[0], tmp_path)
    with mock.patch.dict(os.environ, env), pytest.raises(CannotPlan, match="package triton"):
        plan(["vllm", "serve", models["llama-small"]], gpu="h100", python=harness.VLLM_PYTHON)


def test_the_tripwires_trip(tmp_path):
    (tmp_path / "probe.py").write_text(
        "import ctypes, subprocess, torch\n"
        "torch.cuda.is_available(); subprocess.run('nvidia-smi'); ctypes.CDLL('libnvidia-ml.so.1')"
    )
    wired = Wired(*releases.ENDS[0], tmp_path)
    subprocess.run([wired.python, "probe.py"], env=wired.env, cwd=tmp_path, capture_output=True)
    tripped = {line.split()[0] for line in wired.tripped()}
    assert tripped == {"torch.cuda.is_available", "nvidia-smi", "libnvidia-ml.so.1"}
