"""Makes plans in other processes, which may be of another Python environment."""

from __future__ import annotations

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from launchlink.model.declarations import Declaration, Fields
from launchlink.model.errors import InvalidInput
from launchlink.model.features import Feature
from launchlink.model.names import check_command
from launchlink.model.secrets import Redactor
from launchlink.model.view import View
from launchlink.planning.gpus import KINDS
from launchlink.planning.job import CannotPlan, Job, invocation_of, is_an_engines
from launchlink.support.installed import launch_variables

Python = str | os.PathLike[str] | None

_PACKAGE = Path(__file__).parents[1]


def plan(
    command: Sequence[str],
    *wants: Feature | Fields,
    gpu: str | None = None,
    python: Python = None,
    source: str = "plan",
) -> View:
    """What this command would run with, by the engine that is installed for `python`.

    The view is `failed`, with the reason, where the boot would stop. With no `gpu`, it is for this
    machine's own hardware. Raises CannotPlan if neither can be told.
    """
    job = Job(command, gpu=gpu, declaration=Declaration.of("plan", source, wants))
    ((_, result),) = plan_all([job], python=python)
    if isinstance(result, CannotPlan):
        raise result
    return result


def plan_all(
    jobs: Sequence[Job], *, python: Python | Mapping[str, Python] = None
) -> Iterator[tuple[Job, View | CannotPlan]]:
    """Each job with its plan, as they become ready. Jobs share the time of importing their engine.

    `python` may be a map from the kind of engine. Raises InvalidInput for a malformed job.
    """
    groups: dict[tuple[str, str | None], list[Job]] = {}
    for job in jobs:
        check_command(job.command)
        if job.gpu not in (None, *KINDS):
            raise InvalidInput(f"unknown gpu {job.gpu!r}: choose from {', '.join(KINDS)}")
        if launch := invocation_of(list(map(str, job.command))):
            groups.setdefault((launch.kind, job.gpu), []).append(job)
        else:
            yield (
                job,
                CannotPlan(f"{job.command[0]!r} starts no engine that plan knows"),
            )
    for (kind, _), group in groups.items():
        interpreter = python.get(kind, python.get("")) if isinstance(python, Mapping) else python
        while group:  # A process leaves the jobs for which it has imported the engine wrongly.
            left = dict(enumerate(group))
            for index, result in _in_one_process(
                kind, group, os.fspath(interpreter or sys.executable)
            ):
                yield left.pop(index), result
            group = list(left.values())


def _in_one_process(
    kind: str, jobs: Sequence[Job], python: str
) -> Iterator[tuple[int, View | CannotPlan]]:
    """It answers for the first job at least."""
    own = {key: value for key, value in os.environ.items() if is_an_engines(key)}
    complete = [
        replace(
            job,
            command=list(map(str, job.command)),
            environment=(launch_variables(job.declaration) if job.declaration else {})
            | dict(own if job.environment is None else job.environment),
        )
        for job in jobs
    ]
    with tempfile.TemporaryDirectory(prefix="launchlink-") as folder:
        # Only this package is lent to the other environment, which need not have it installed.
        (scratch := Path(folder)).joinpath("launchlink").symlink_to(_PACKAGE)
        (scratch / "jobs").write_bytes(pickle.dumps(complete))
        path = os.pathsep.join(filter(None, [folder, os.environ.get("PYTHONPATH")]))
        environment = {**os.environ, "PYTHONPATH": path, "LAUNCHLINK_ENGINE": ""}
        # Not with -m, which would import modules from whatever folder this runs in.
        (scratch / "__main__.py").write_text(
            f"from {__package__}.forks import main\nmain({kind!r})"
        )
        command = [python, folder]
        answered = False
        try:
            with (
                open(scratch / "log", "wb") as log,
                subprocess.Popen(
                    command,
                    env=environment,
                    stdin=subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=log,
                ) as child,
            ):
                try:
                    for line in child.stdout or ():
                        if line.startswith(b"planned "):
                            answered, index = True, int(line.split()[1])
                            yield index, pickle.loads((scratch / str(index)).read_bytes())
                finally:
                    child.kill()
            why = _why(kind, python, (scratch / "log").read_text(errors="replace"), complete[0])
        except OSError as error:
            why = f"cannot run {python}: {error.strerror}"
    if not answered:
        yield from ((index, CannotPlan(why)) for index in range(len(jobs)))


def _why(kind: str, python: str, log: str, job: Job) -> str:
    if any(
        text in log
        for text in (
            f"No module named '{kind}'",
            "No module named 'torch'",
            f"metadata was found for {kind}",
        )
    ):
        return f"plan needs {kind}, and {python} has none. Pass --python with one that has"
    errors = [line for line in log.splitlines() if line.partition(":")[0].endswith("Error")]
    redactor = Redactor.of_command(job.command, {**os.environ, **(job.environment or {})}, {})
    last = redactor.message((errors or log.splitlines() or ["it gave no answer"])[-1])
    return f"the {kind} of {python} could not be run: {last}"
