"""Dynamo's real KV router, and the example publisher that feeds it."""

import contextlib
import json
import shutil
import sys
import urllib.error

from tests.engines import harness, releases
from tests.engines.harness import fresh_tokens
from tests.support import until

ENDPOINT = "dynamo.backend.generate"
PLANES = ["--discovery-backend", "file", "--request-plane", "tcp", "--event-plane", "zmq"]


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


@contextlib.contextmanager
def frontend(folder):
    """Gives a function that asks for a completion, and gives None until a model is registered."""
    port = harness.free_port()
    command = [sys.executable, "-m", "dynamo.frontend", *PLANES, "--router-mode", "kv"]
    command += ["--http-host", "127.0.0.1", "--http-port", str(port)]

    def complete(tokens):
        body = {"model": "smol", "prompt": tokens, "max_tokens": 4}
        with contextlib.suppress(urllib.error.URLError):
            return harness.post(
                port, "/v1/completions", body | {"nvext": {"extra_fields": ["timing"]}}
            )

    with harness.running(command, environment(folder), folder / "frontend"):
        yield complete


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


def registration(view, folder):
    """Registers the view with Dynamo. Gives what its discovery then holds, or the error."""
    with peer(folder) as ask:
        if error := ask(register=view.to_json(), model=str(harness.MODEL)):
            return error
        (card,) = cards(folder)
        shutil.rmtree(folder / "discovery")
    config = card["runtime_config"]
    return {
        "ranks": [config["data_parallel_start_rank"], config["data_parallel_size"]],
        "bootstrap": config.get("disaggregated_endpoint"),
        "worker_type": card["worker_type"],
    }


def cards(folder):
    """The model cards in Dynamo's discovery."""
    files = (path for path in (folder / "discovery").rglob("[!.]*") if path.is_file())
    return list(filter(None, (json.loads(path.read_text()).get("card_json") for path in files)))


def routed(complete, size, folder):
    """Checks that a prefix is found, in the frontend too. Gives the worker's id and metrics."""
    assert until(lambda: complete(fresh_tokens(8)), 120)["usage"]["completion_tokens"] == 4
    with peer(folder) as ask:
        tokens = cached_prompt(ask, size, complete)
        worker_id = str(ask(block_size=size, tokens=tokens)["worker"])
        (metrics,) = until(lambda: complete(fresh_tokens(8)) and ask())
    until(lambda: complete(tokens)["nvext"]["timing"]["kv_hit_rate"] == 1)
    return worker_id, metrics
