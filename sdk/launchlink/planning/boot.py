"""A boot up to where weights would load, in the process that a plan starts.

It needs neither gRPC nor protobuf, since that process may be of an environment without launchlink.
"""

from __future__ import annotations

import contextlib
import io
import logging
import os
import re
import sys
import traceback
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import torch

from launchlink.model.errors import BootRefused
from launchlink.model.kv import THIS_HOST
from launchlink.model.notices import Notice, NoticeCode
from launchlink.model.phases import Phase
from launchlink.model.resolution import pending
from launchlink.model.secrets import Redactor
from launchlink.model.view import View
from launchlink.planning import hardware
from launchlink.planning.gpus import CUDA, GPUS
from launchlink.planning.job import CannotPlan, Job, invocation_of
from launchlink.planning.planner import Planner
from launchlink.planning.views import view_of
from launchlink.runtime.driver import Driver
from launchlink.runtime.errors import reason_for
from launchlink.runtime.settings import allowed_in

# How engines refuse. Any other error may be the fault of this machine, or of the pretence.
_REFUSALS = (ValueError, AssertionError, RuntimeError, SystemExit, BootRefused)
_NOT_THE_FLAGS = (OSError, ImportError, AttributeError, CannotPlan)
_NOT_HERE = re.compile(
    r"No such file|file not found|does not exist|Invalid repository ID|couldn't connect|"
    r"No module named|not installed|pip install|failed to be inspected|backend tokenizer",
    re.IGNORECASE,
)
_NEVER_CHECKED = (
    "the weights' files, the tokenizer, parsers and classes that flags name, kernels, the network, "
    "and memory beyond weights"
)


def planned(job: Job, planner: Planner) -> View | CannotPlan:
    """The view of a boot that goes on or stops, or why neither can be told."""
    invocation = invocation_of(job.command)
    assert invocation
    redactor = Redactor.of_command(job.command, os.environ, planner.free_form)
    sys.argv = list(job.command)
    hardware.node.gpus = job.gpu_count
    hardware.node.network_cards = re.findall(r"\w+", " ".join(job.command))
    own = None if not job.declaration or job.declaration.empty else job.declaration
    unchecked, driver = [_NEVER_CHECKED], None
    try:
        with _complaints_as_errors():
            steps = planner.parse(invocation, job.gpu)
        driver = Driver(steps.adapter, None, own, job.standing, allowed_in(os.environ))
        driver.declare()
        steps.resolve()
        driver.resolved()
        for description in steps.workers(driver.boot.resolution, unchecked):
            driver.hear(description)
        driver.settle()
        driver.enter(Phase.RESOLVED, lambda: THIS_HOST)  # Nobody knows yet where it will run.
    except (Exception, SystemExit) as error:
        hide = driver.boot.redactor.message if driver else redactor.message
        if cause := _not_a_refusal(error):
            return CannotPlan(
                hide(str(cause) if isinstance(cause, CannotPlan) else reason_for(cause))
            )
        if not driver:
            return View(
                name=job.name,
                plan=True,
                kind=invocation.kind,
                version=planner.version,
                phase=Phase.FAILED,
                reason=hide(" ".join(str(error).split())),
                receipts=pending([*job.standing, *filter(None, [own])]),
            )
        driver.end(reason_for(error))
    view = view_of(driver.boot, name=job.name, plan=True)
    declared = {*own.require, *own.prefer} if own else set()
    guarded = [k for k, spec in driver.boot.schema.items() if k in declared and not spec.remote]
    text = f"declared remotely, and not by `run`, this needs LAUNCHLINK_ALLOW={','.join(guarded)}"
    return replace(
        view,
        notices=(*view.notices, Notice(text, NoticeCode.NEEDS_ALLOW)) if guarded else view.notices,
        assumed=(*_assumed(job), *job.assumed),
        unchecked=tuple(unchecked),
    )


def check_fit(weights: int, share: float, gpus_needed: int) -> int | None:
    """The bytes that one GPU's weights leave of the share that the engine may use.

    Raises ValueError if they leave none. None on a machine without a GPU.
    """
    if not torch.cuda.is_available():
        return None
    if (count := hardware.node.gpus) and gpus_needed > count:
        raise ValueError(f"it needs {gpus_needed} GPUs on this node, which has {count}")
    gpu = torch.cuda.get_device_properties(0)
    if weights >= (usable := int(share * gpu.total_memory)):
        raise ValueError(
            f"the weights take at least {weights / 2**30:.0f} GiB on each GPU, and it may use "
            f"{usable / 2**30:.0f} GiB of an {gpu.name}"
        )
    return usable - weights


def _assumed(job: Job) -> Iterator[str]:
    if not (gpu := GPUS.get(job.gpu or "")):
        yield "this machine's packages, and its " + ("CPU" if job.gpu else "hardware")
        return
    count = job.gpu_count or "enough"
    yield f"{count} {gpu.name} with {gpu.mebibytes} MiB and CUDA {CUDA}"
    packages = (f"{name} {version}" for name, version in sorted(hardware.node.kernels.items()))
    yield f"the kernel packages of the engine's own image: {', '.join(packages)}"


def _not_a_refusal(error: BaseException) -> BaseException | None:
    """The error, or the one that it wraps, if that says nothing of the flags."""
    cause: BaseException | None = error
    while cause and not isinstance(cause, _NOT_THE_FLAGS):
        cause = cause.__cause__
    in_torch = "/torch/" in traceback.extract_tb(error.__traceback__)[-1].filename
    refuses = isinstance(error, _REFUSALS) and not (in_torch or _NOT_HERE.search(str(error)))
    return cause or (None if refuses else error)


@contextlib.contextmanager
def _complaints_as_errors() -> Iterator[None]:
    """argparse prints its complaint and exits. A launcher's parser may log its own, and exit."""
    printed = io.StringIO()
    make_record = logging.getLogRecordFactory()  # Not a handler, since a parser may remove those.

    def noted(*args: Any, **kwargs: Any) -> logging.LogRecord:
        if (record := make_record(*args, **kwargs)).levelno >= logging.ERROR:
            print("error:", record.getMessage(), file=printed)
        return record

    logging.setLogRecordFactory(noted)
    try:
        with contextlib.redirect_stderr(printed):
            yield
    except SystemExit as exit:
        if not exit.code:
            raise CannotPlan("the command only prints something, and starts no engine") from None
        raise ValueError(printed.getvalue().rpartition("error: ")[2].strip() or exit) from None
    finally:
        logging.setLogRecordFactory(make_record)
