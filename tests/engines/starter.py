"""Starts an engine as a user would, in a fork of one import, once for each line of JSON."""

import argparse
import contextlib
import gc
import json
import os
import sys


def preload(kind):
    """What each fork would import. No plugin is loaded yet."""
    if kind == "sglang":
        from sglang.srt.entrypoints.http_server import ServerArgs

        ServerArgs.add_cli_args(argparse.ArgumentParser())
    else:
        from vllm import LLM, EngineArgs  # noqa: F401
        from vllm.entrypoints.cli import serve  # noqa: F401
        from vllm.utils.argparse_utils import FlexibleArgumentParser

        EngineArgs.add_cli_args(FlexibleArgumentParser())
    gc.freeze()  # Else each fork copies most of the heap.


def run(env, argv, code):
    os.environ.update(env)
    sys.argv = argv
    exec(code, {})


def flags():
    """Each flag of the engine's parser, with the words that give its default, if any do."""
    if sys.argv[1] == "sglang":
        from sglang.srt.server_args import ServerArgs

        ServerArgs.add_cli_args(parser := argparse.ArgumentParser())
        required = ["--model-path", "any"]
    else:
        from vllm.engine.arg_utils import AsyncEngineArgs
        from vllm.utils.argparse_utils import FlexibleArgumentParser

        parser, required = AsyncEngineArgs.add_cli_args(FlexibleArgumentParser()), []
    parser.error = lambda message: sys.exit()  # Without its usage, which is slow to write.
    defaults, found = vars(parser.parse_args(required)), {}
    for flag, action in parser._option_string_actions.items():
        if action.dest in defaults:
            default = defaults[action.dest]
            words = [flag] if action.nargs == 0 else [flag, str(default)]
            with contextlib.suppress(SystemExit):
                if getattr(parser.parse_args([*required, *words]), action.dest) == default:
                    found.setdefault(action.dest, []).append(words)
    return found


if __name__ == "__main__":
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    preload(sys.argv[1])
    for line in sys.stdin:
        request = json.loads(line)
        if not os.fork():
            sys.stdin = open(os.devnull)  # noqa: SIM115
            if found := globals()[request.pop("do")](**request):
                print(json.dumps(found), file=answers)
            break
        status = os.waitstatus_to_exitcode(os.wait()[1])
        if request["do"] == "run" or status:
            print(json.dumps(status), file=answers)
