"""Dynamo's real KV router, and the example publisher that feeds it."""

import contextlib
import sys

from tests.engines import harness, releases
from tests.engines.harness import fresh_tokens
from tests.support import until

ENDPOINT = "dynamo.backend.generate"


def environment(folder, *stand_ins):
    (folder / "discovery").mkdir(exist_ok=True)
    return {
        **harness.environment(releases.DYNAMO_PIN["sglang"], folder, *stand_ins),
        "DYN_FILE_KV": str(folder / "discovery"),
    }


def publisher(name, folder):
    example = harness.ROOT / "examples" / "dynamo_publisher.py"
    command = [sys.executable, example, name, ENDPOINT, harness.MODEL]
    return harness.running(command, environment(folder), folder / "publisher")


def peer(folder):
    command = [sys.executable, "-m", "tests.engines.dynamo_peer", ENDPOINT]
    return harness.answering(command, environment(folder), folder / "peer")


def cached_prompt(ask, size, serve):
    """Serves prompts until the router sees all of one. Events sent before it listens are lost."""
    for _ in range(10):
        tokens = fresh_tokens(4 * size)
        serve(tokens)
        with contextlib.suppress(AssertionError):
            until(lambda t=tokens: ask(block_size=size, tokens=t)["overlap"] == 4, 4)
            return tokens
    raise AssertionError(
        f"the router never saw a whole prompt: {ask(block_size=size, tokens=tokens)}"
    )
