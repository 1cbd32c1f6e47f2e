"""The process that makes plans. It imports the engine once, and forks for each job.

An engine reads some variables as it is imported. So this process notes which, and leaves any job
that has other values for them to the next process.
"""

from __future__ import annotations

import contextlib
import gc
import importlib
import os
import pickle
import pkgutil
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from launchlink.model.phases import Phase
from launchlink.model.view import View
from launchlink.planning import models
from launchlink.planning.installed import InstalledCode
from launchlink.planning.job import CannotPlan, Job, is_an_engines
from launchlink.planning.planner import Planner
from launchlink.support.installed import plannable

_MOST_AT_ONCE = 8


def load_planner(kind: str, gpu: str | None) -> Planner:
    """Pretends the GPU, and only then imports the engine."""
    from launchlink.planning import hardware, stubs

    engine = plannable()[kind]
    if gpu:
        hardware.pretend(gpu, engine.nvml_modules)
        os.environ.update(engine.device_variables(gpu))
    if gpu not in (None, "cpu"):
        hardware.node.kernels = stubs.stub_kernels(
            kind, engine.kernel_modules, engine.kernel_packages
        )
        stubs.stub_operators(engine.operators)
    models.prefer_built_in_code()
    planner: Planner = pkgutil.resolve_name(engine.planner)
    return planner


def main(kind: str) -> None:
    folder = Path(sys.argv[0])
    jobs: list[Job] = pickle.loads((folder / "jobs").read_bytes())
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    first = _use(jobs[0], kind)
    with _noting_variables() as read:
        planner = load_planner(kind, jobs[0].gpu)
    installed = InstalledCode()
    running: dict[int, int] = {}

    def start(index: int) -> None:
        gc.freeze()  # Else each fork copies most of the heap.
        if not (process := os.fork()):
            try:
                _use(jobs[index], kind)
                result = _plan(planner, jobs[index], installed)
                (folder / str(index)).write_bytes(pickle.dumps(result))
                if not (modules := folder / "modules").exists():
                    modules.write_text(" ".join(installed.new_modules()))
            finally:
                os._exit(0)
        running[process] = index

    def finish() -> None:
        process, status = os.wait()
        if (index := running.pop(process, None)) is not None:
            if not (answer := folder / str(index)).exists():
                answer.write_bytes(
                    pickle.dumps(CannotPlan(f"its process died, with status {status}"))
                )
            print(f"\nplanned {index}", file=answers)

    warm = False
    for index, job in enumerate(jobs):
        while len(running) >= min(len(os.sched_getaffinity(0)), _MOST_AT_ONCE):
            finish()
        if not warm and jobs[index + 1 :] and (folder / "modules").exists():
            with _noting_variables() as more:
                _import_all((folder / "modules").read_text().split(), kind)
            read, warm = read | more, True
        if all((job.environment or {}).get(key) == first.get(key) for key in read):
            start(index)
    while running:
        finish()
    os._exit(0)


def _plan(planner: Planner, job: Job, installed: InstalledCode) -> View | CannotPlan:
    from launchlink.planning.boot import planned  # It loads torch.

    if not job.trusted:
        installed.refuse_other_code()
        models.refuse_own_code(installed.refuse)
    result = planned(job, planner)
    resolved = isinstance(result, View) and result.phase is not Phase.FAILED
    return result if resolved else installed.refusal or result


def _use(job: Job, kind: str) -> Mapping[str, str]:
    for key in filter(is_an_engines, list(os.environ)):
        del os.environ[key]
    os.environ.update(environment := job.environment or {})
    if job.gpu:
        os.environ.update(plannable()[kind].device_variables(job.gpu))
    return environment


def _import_all(modules: list[str], kind: str) -> None:
    """What the first job imported on its way, the others would each import again."""
    late = tuple(plannable()[kind].late_modules)
    for name in modules:
        if name not in sys.modules and not name.startswith(late):
            with contextlib.suppress(Exception):  # The job that needs it will try again.
                importlib.import_module(name)


@contextlib.contextmanager
def _noting_variables() -> Iterator[set[str]]:
    kind: Any = type(os.environ)
    read, get = set(), kind.__getitem__

    def noted(environment: Any, key: str) -> Any:
        if sys._getframe(1).f_code.co_name not in ("__iter__", "copy"):  # A copy decides nothing.
            read.add(key)
        return get(environment, key)

    kind.__getitem__ = noted
    try:
        yield read
    finally:
        kind.__getitem__ = get
