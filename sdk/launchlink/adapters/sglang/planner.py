"""SGLang from its flags up to publish, in the process that `plan` starts."""

from __future__ import annotations

import contextlib
import io
import os
from collections.abc import Sequence
from typing import Any

import sglang
from sglang.srt import runtime_context
from sglang.srt.parser.template_detection import resolve_auto_parsers
from sglang.srt.plugins import load_plugins
from sglang.srt.server_args import prepare_server_args

from launchlink.adapters.sglang import planned
from launchlink.adapters.sglang.adapter import SglangAdapter
from launchlink.adapters.sglang.pretend import pretended
from launchlink.adapters.sglang.secrets import redactor_for
from launchlink.model.declarations import Declaration
from launchlink.model.errors import InvalidInput
from launchlink.model.view import View
from launchlink.planning.boot import planned_boot, refused
from launchlink.runtime.workers.ranks import Rank


def plan_here(flags: Sequence[str], declaration: Declaration, gpu: str | None) -> View:
    def resolve() -> None:
        # The steps of Engine._launch_subprocesses, which goes on to start the schedulers.
        record.resolve_once()
        record.check_server_args()
        resolve_auto_parsers(record)
        runtime_context.publish(record, role="tokenizer")

    def ranks() -> list[Rank]:
        hardware.close()  # These import code that looks for the real one.
        return planned.ranks(record)

    load_plugins()
    with contextlib.ExitStack() as hardware:
        hardware.enter_context(pretended(gpu))
        try:
            record = _parse(flags, gpu)
        except InvalidInput as error:
            return refused("sglang", sglang.__version__, declaration, str(error))
        return planned_boot(SglangAdapter(record), declaration, resolve, ranks)


def _parse(flags: Sequence[str], gpu: str | None) -> Any:
    # As in `sglang serve`, the model may come first with no flag.
    words = ["--model-path"] * bool(flags and not flags[0].startswith("-")) + list(flags)
    if gpu:  # Last, so that it wins.
        words += ["--device", "cpu" if gpu == "cpu" else "cuda"]
    printed = io.StringIO()
    try:
        with contextlib.redirect_stderr(printed):
            return prepare_server_args(words)
    except (Exception, SystemExit) as error:  # argparse prints its usage, then its complaint.
        complaint = printed.getvalue().rpartition("error: ")[2].strip()
        redactor = redactor_for(words, os.environ)
        exits = isinstance(error, SystemExit)
        raise InvalidInput(redactor.message(complaint if exits else str(error))) from None
