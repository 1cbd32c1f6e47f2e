"""How the forker boots vLLM. Each boot calls `then` with the tokens of its first answer."""

import contextlib
import http.client
import json
import multiprocessing
import sys
import threading
import time

import vllm
from vllm.entrypoints.cli import main as cli
from vllm.entrypoints.cli import serve as _  # noqa: F401  Each server would load it.
from vllm.v1.engine import utils

engines = []
LLM = vllm.LLM
_JSON = {"Content-Type": "application/json"}
# As on a GPU. The CPU platform insists on spawning, and so on importing vLLM anew.
utils.get_mp_context = lambda: multiprocessing.get_context("fork")


def start(arguments, then):
    engines.append(LLM(**arguments))
    sampling = vllm.SamplingParams(max_tokens=2)
    (output,) = engines[0].generate({"prompt_token_ids": [5, 6]}, sampling, use_tqdm=False)
    then(list(output.outputs[0].token_ids))


def serve(arguments, flags, then):
    def ask():
        body = {"prompt": [5, 6], "max_tokens": 2, "return_token_ids": True}
        while True:
            with contextlib.suppress(OSError):
                server = http.client.HTTPConnection(arguments["host"], arguments["port"])
                server.request("POST", "/v1/completions", json.dumps(body), _JSON)
                answer = json.load(server.getresponse())
                break
            time.sleep(0.05)
        then(answer["choices"][0]["token_ids"])

    threading.Thread(target=ask, daemon=True).start()
    sys.argv = ["vllm", "serve", *flags]
    cli.main()


def values():
    config = engines[0].llm_engine.vllm_config
    groups = ("cache", "scheduler", "parallel", "load", "model")
    return {
        f"{group}.{key}": value
        for group in groups
        for key, value in vars(getattr(config, f"{group}_config")).items()
    }


def pause_and_resume():
    engines[0].sleep(0)
    engines[0].update_weight_version("default")
    engines[0].wake_up()


def stop():
    engines.pop().llm_engine.engine_core.shutdown()
