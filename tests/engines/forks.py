"""The tests' side of the forker: cheap boots of the release that Dynamo pins."""

import contextlib
import sys
from typing import NamedTuple

from tests.engines import harness, releases

ARGUMENTS = {
    "sglang": {
        **harness.CPU,
        "random_seed": 1,
        "skip_tokenizer_init": True,
        "log_level": "warning",
    },
    "vllm": {**harness.KERNEL_LESS, "skip_tokenizer_init": True},
}


class Booted(NamedTuple):
    tokens: list | None
    """Of its answer to a request. None if it exited instead."""
    status: int | None
    ask: object


@contextlib.contextmanager
def forker(kind, folder, *stand_ins, **options):
    """Gives `boot`, whose engine ends with its block. Its output is in the file `boot.log`."""
    release = releases.DYNAMO_PIN[kind]
    if kind == "sglang":
        python, env = sys.executable, harness.environment(release, folder, *stand_ins)
    else:
        python = harness.VLLM_PYTHON
        env = harness.vllm_environment(release, folder, *stand_ins, **options)
    env["TMPDIR"] = str(folder)  # A fork is killed, so it removes no file of its own.
    command = [python, "-m", "tests.engines.forker", kind]
    with harness.answering(command, env, folder / "forker.log") as ask:

        @contextlib.contextmanager
        def boot(env, arguments=(), served=False, broken=None):
            address = {"host": "127.0.0.1", "port": harness.free_port()} if served else {}
            arguments = {**ARGUMENTS[kind], **dict(arguments), **address}
            flags = harness.flags(**arguments) if served else None
            request = {"env": env, "log": str(boot.log), "flags": flags, "broken": broken}
            answer = ask(do="boot", arguments=arguments, **request)
            try:
                yield Booted(answer.get("tokens"), answer.get("status"), ask)
            finally:
                if "tokens" in answer:
                    ask(do="end")

        boot.log = folder / "boot.log"
        yield boot
