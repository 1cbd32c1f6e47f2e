"""Real plans, in batches, with a tripwire on each way to the hardware."""

import os
import re
import shlex
import sys
from unittest import mock

from launchlink.planning import Job, plan_all
from tests.engines import harness
from tests.engines.models import write_models_with_own_code

TOOLS = ("nvidia-smi", "rocm-smi", "amd-smi", "rocminfo", "nvcc", "hl-smi", "npu-smi", "xpu-smi")
DRIVERS = re.compile(r"find library=(lib(?:cuda\.|nvidia|amdhip|amd_smi|ze_loader)\S*)")


class Wired:
    """A Python for one release, and what its processes have asked of the real machine."""

    def __init__(self, kind, version, folder):
        if kind == "sglang":
            real, self.env = sys.executable, harness.environment(version, folder)
        else:
            real, self.env = (
                harness.VLLM_PYTHON,
                harness.vllm_environment(version, folder, dynamo=True),
            )
            self.env["PYTHONPATH"] += os.pathsep + str(_with_triton(folder / "lent"))
        self._folder, self.python = folder, folder / "python"
        scripts = {tool: f'echo {tool} >> "$TRIPPED"; exit 1' for tool in TOOLS}
        # The dynamic linker tells which libraries are looked for, by native code too.
        scripts["python"] = (
            f"export LD_DEBUG=libs LD_DEBUG_OUTPUT={folder}/linker\n"
            f'exec {real} -m tests.engines.tripwires "$@"'
        )
        for name, line in scripts.items():
            (folder / name).write_text(f"#!/bin/sh\n{line}\n")
            (folder / name).chmod(0o755)
        (folder / "tripped").touch()
        self.env |= {"TRIPPED": str(folder / "tripped"), "PATH": f"{folder}:{self.env['PATH']}"}

    def tripped(self):
        linked = "".join(log.read_text() for log in self._folder.glob("linker.*"))
        return {*(self._folder / "tripped").read_text().splitlines(), *DRIVERS.findall(linked)}


def _with_triton(folder):
    """Lends the Triton of the newest vLLM. The oldest ones boot on a CPU without it."""
    folder.mkdir()
    for part in harness.package(harness.VLLM_VERSIONS[-1], "vllm").glob("triton*"):
        (folder / part.name).symlink_to(part)
    return folder


def planner(kind, version, gpu, models, folder, commands):
    """Plans each command. A model's name stands for its folder, and NAME=VALUE may come first."""
    jobs, models = [], models | write_models_with_own_code(folder / "own")
    for name, command in commands.items():
        words = shlex.split(command)
        variables = dict(w.split("=", 1) for w in words if re.match(r"[A-Z0-9_]+=", w))
        words = [models.get(word, word) for word in words[len(variables) :]]
        if not words[0].startswith("python"):
            words = [kind, "serve", *words]
        jobs.append(Job(words, name, gpu, environment=variables, trusted=False))
    wired = Wired(kind, version, folder)
    # On the path, the models and the folder that transformers copies their code to look installed.
    wired.env["HF_MODULES_CACHE"] = str(folder / "own")
    wired.env["PYTHONPATH"] += f"{os.pathsep}{folder / 'own'}"
    with mock.patch.dict(os.environ, wired.env):
        plans = {job.name: result for job, result in plan_all(jobs, python=wired.python)}
    assert not wired.tripped(), wired.tripped()
    assert not (folder / "own" / "ran").exists(), "a model's own code ran"
    return plans
