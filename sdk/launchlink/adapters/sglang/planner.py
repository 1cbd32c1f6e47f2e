"""A boot up to publish, in the process that `plan` starts. It needs neither gRPC nor protobuf."""

from __future__ import annotations

import contextlib
import io
import os
import pickle
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import sglang
from sglang.srt import runtime_context
from sglang.srt.parser.template_detection import resolve_auto_parsers
from sglang.srt.plugins import load_plugins
from sglang.srt.server_args import prepare_server_args

from launchlink.adapters.sglang import fields, planned
from launchlink.adapters.sglang.pretend import pretended
from launchlink.adapters.sglang.resolver import Resolver
from launchlink.adapters.sglang.secrets import redactor_for
from launchlink.model.declarations import Declaration
from launchlink.model.errors import InvalidInput
from launchlink.model.phases import Phase
from launchlink.model.resolution import pending
from launchlink.model.view import View
from launchlink.runtime.workers.ranks import combine

# In place of a wildcard: nobody knows yet where the engine will run. The suffix never resolves.
_UNKNOWN_HOST = "engine.invalid"


def plan_here(flags: Sequence[str], declaration: Declaration, gpu: str | None) -> View:
    identity: dict[str, Any] = {"name": declaration.name, "plan": True}
    with pretended(gpu):
        try:
            record = _parse(flags, gpu)
        except InvalidInput as error:
            state: dict[str, Any] = {"phase": Phase.FAILED, "reason": str(error)}
            receipts = pending([declaration])
            return View(
                **identity, **state, kind="sglang", version=sglang.__version__, receipts=receipts
            )
        resolver = Resolver(record, None)
        boot = resolver.boot
        boot.assume(declaration)
        with contextlib.suppress(Exception, SystemExit), boot.guard():  # It becomes the reason.
            resolver.declare()
            # The steps of Engine._launch_subprocesses, which goes on to start the schedulers.
            record.resolve_once()
            record.check_server_args()
            resolve_auto_parsers(record)
            runtime_context.publish(record, role="tokenizer")
            resolver.published()
    if not boot.state.phase.ended:
        with contextlib.suppress(Exception), boot.guard():
            boot.enter(Phase.RESOLVED, combine(planned.ranks(record), lambda: _UNKNOWN_HOST))
    view = boot.view(**identity)
    return replace(view, notices=(*view.notices, *_needing_leave(declaration)))


def _needing_leave(declaration: Declaration) -> list[str]:
    guarded = sorted({*declaration.require, *declaration.prefer} - fields.TUNABLE)
    notice = f"declared remotely, and not by `run`, this needs LAUNCHLINK_ALLOW={','.join(guarded)}"
    return [notice] if guarded else []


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


if __name__ == "__main__":
    request = pickle.load(sys.stdin.buffer)
    load_plugins()
    Path(sys.argv[1]).write_bytes(pickle.dumps(plan_here(*request)))
