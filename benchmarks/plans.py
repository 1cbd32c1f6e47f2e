"""The time to plan ten engines, against that for one."""

import os
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

from launchlink.planning import Job, plan_all
from tests.engines import harness
from tests.engines.models import write_models


def plans():
    with tempfile.TemporaryDirectory() as folder:
        model = write_models(Path(folder))["llama"]
        sglang = harness.environment(harness.VERSIONS[-1], folder)
        vllm = harness.vllm_environment(harness.VLLM_VERSIONS[-1], folder)
        return {
            f"Ten plans of {name}": tuple(_seconds(name, model, *how, n) for n in (10, 1))
            for name, *how in [
                ("SGLang", sglang, sys.executable),
                ("vLLM", vllm, harness.VLLM_PYTHON),
            ]
        }


def _seconds(engine, model, env, python, count):
    jobs = [
        Job([engine.lower(), "serve", model, f"--tensor-parallel-size={2 ** (n % 4)}"], gpu="h100")
        for n in range(count)
    ]
    with mock.patch.dict(os.environ, env):
        start = time.perf_counter()
        assert {view.phase for _, view in plan_all(jobs, python=python)} == {"resolved"}
        return time.perf_counter() - start
