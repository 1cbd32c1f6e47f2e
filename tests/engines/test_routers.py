"""The example routers, over one real SGLang and one real vLLM."""

import contextlib
import json
import os
import re
import signal
import sys
import urllib.error
import urllib.request

import safetensors.torch
import torch

from launchlink import KvEvents, require
from launchlink.streams import block_hashes
from tests.engines import harness
from tests.engines.harness import BOOT, free_port, fresh_tokens, post, running
from tests.streaming import caught_up
from tests.support import until

EXAMPLES = harness.ROOT / "examples"


def complete(port, tokens, model="smol"):
    """The response, or None until the router has an engine."""
    body = json.dumps({"model": model, "prompt": tokens, "max_tokens": 2}).encode()
    url, headers = f"http://127.0.0.1:{port}/v1/completions", {"Content-Type": "application/json"}
    with contextlib.suppress(urllib.error.URLError, ConnectionError):
        response = urllib.request.urlopen(urllib.request.Request(url, body, headers), timeout=120)
        assert json.load(response)["usage"]["completion_tokens"] == 2
        return response


def write_lora(folder):
    folder.mkdir()
    config = {"peft_type": "LORA", "r": 8, "lora_alpha": 8, "target_modules": ["o_proj"]}
    (folder / "adapter_config.json").write_text(json.dumps(config))
    weights = {
        f"base_model.model.model.layers.{n}.self_attn.o_proj.lora_{side}.weight": torch.zeros(shape)
        for n in range(30)
        for side, shape in (("A", (8, 576)), ("B", (576, 8)))
    }
    safetensors.torch.save_file(weights, folder / "adapter_model.safetensors")


def check_a_lora_comes_and_goes(client, name, port, routes, folder):
    lora = {"lora_name": "tuned", "lora_path": str(folder)}
    with contextlib.suppress(json.JSONDecodeError):  # vLLM answers in plain text.
        post(port, f"{routes}/load_lora_adapter", lora, "admin")
    view = until(lambda: (now := client.get(name)).server.loras == ("tuned",) and now)
    prompt = fresh_tokens(100)
    assert complete(port, prompt, "tuned" if routes else "smol:tuned")
    hashes = block_hashes(view.kv, prompt, lora="tuned")
    assert hashes != block_hashes(view.kv, prompt)
    caught_up(client.address, name, hashes)
    with contextlib.suppress(json.JSONDecodeError):
        post(port, f"{routes}/unload_lora_adapter", lora, "admin")
    until(lambda: client.get(name).server.loras == ())


def test_routers_need_nothing_but_the_views(client, folder):
    ports = {name: free_port() for name in ("sglang", "vllm", "prefix", "smg", "kv")}
    shared = {"served_model_name": "smol", "enable_lora": True, "max_lora_rank": 8}
    lora = {"lora_backend": "torch_native", "lora_target_modules": "o_proj"}
    engines = {
        "sglang": (
            harness.server(ports["sglang"], **shared, **lora, admin_api_key="admin"),
            {**harness.environment(harness.VERSIONS[-1], folder), "NO_PINNED_MEMORY": "1"},
        ),
        "vllm": (
            harness.vllm_server(ports["vllm"], **shared),
            harness.vllm_environment(harness.VLLM_VERSIONS[-1], folder),
        ),
    }
    client.declare("fleet/sglang", KvEvents(), require(page_size=16), source="test")
    client.declare("fleet/vllm", KvEvents(port=free_port(2)), source="test")
    own = {**os.environ, "PATH": f"{sys.prefix}/bin:{os.environ['PATH']}"}
    write_lora(folder / "lora")

    with contextlib.ExitStack() as stack:

        def start(log, *command, env=own):
            return stack.enter_context(running(list(map(str, command)), env, folder / log))

        def boot(kind):
            command, env = engines[kind]
            env |= {"LAUNCHLINK_ENGINE": f"fleet/{kind}", "LAUNCHLINK_ALLOW": "kv_events_config"}
            env |= {"WORKER_BLOCK_SIZE": "48", "VLLM_ALLOW_RUNTIME_LORA_UPDATING": "1"}
            return start(kind, *command, env=env)

        def listen(port):
            hosts = "--host", "127.0.0.1", "--prometheus-host", "127.0.0.1"
            return *hosts, "--port", port, "--prometheus-port", free_port()

        def routed(tokens):
            headers = until(lambda: complete(ports["prefix"], tokens)).headers
            return headers["X-Engine"], int(headers["X-Cached-Tokens"])

        def smg_workers():
            with contextlib.suppress(urllib.error.URLError):
                return {
                    w["url"] for w in json.loads(harness.get(ports["smg"], "/workers"))["workers"]
                }

        boot("sglang")
        vllm = boot("vllm")
        start("prefix", sys.executable, EXAMPLES / "prefix_router.py", "fleet", ports["prefix"])
        start("smg", "smg", "launch", *listen(ports["smg"]))
        kv_aware = [sys.executable, EXAMPLES / "start_vllm_router.py", "fleet/vllm", 1]
        start("kv", *kv_aware, *listen(ports["kv"]), "--log-level", "debug")
        until(lambda: smg_workers() == set())
        smg = f"http://127.0.0.1:{ports['smg']}"
        start("sync", sys.executable, EXAMPLES / "smg_workers.py", "fleet", smg)
        urls = {kind: client.ready(f"fleet/{kind}", timeout=BOOT).server.url for kind in engines}

        prompts = {}
        while len(prompts) < 2:
            tokens = fresh_tokens(100)
            prompts[routed(tokens)[0]] = tokens
        for name, tokens in prompts.items():
            until(lambda name=name, tokens=tokens: routed(tokens) == (name, 96))
            assert [routed(tokens)[0] for _ in range(3)] == [name] * 3

        until(lambda: smg_workers() == set(urls.values()))
        until(lambda: complete(ports["smg"], "It takes only text"))

        tokens = fresh_tokens(147)
        until(lambda: complete(ports["kv"], tokens) and 144 in credited(folder / "kv"))

        check_a_lora_comes_and_goes(client, "fleet/vllm", ports["vllm"], "/v1", folder / "lora")
        check_a_lora_comes_and_goes(client, "fleet/sglang", ports["sglang"], "", folder / "lora")

        os.killpg(vllm.pid, signal.SIGKILL)
        until(lambda: smg_workers() == {urls["sglang"]})
        boot("vllm")
        client.ready("fleet/vllm", timeout=BOOT)
        until(lambda: smg_workers() == set(urls.values()))
        assert routed(prompts["fleet/vllm"])[1] == 0


def credited(log):
    """The tokens that vllm-router found cached, for each request."""
    return list(map(int, re.findall(r"credited_prefix_tokens\S*?=\S*?(\d+) ", log.read_text())))
