"""Real vLLM with its data-parallel cores on a real Ray, which is told that it has two GPUs."""

import os
import secrets
import tempfile

from tests.engines import harness
from tests.engines.harness import BOOT, running
from tests.support import until

NEWEST = harness.VLLM_VERSIONS[-1]


def until_it_says(text, process, log):
    until(lambda: text in log.read_text() or process.poll() is not None, BOOT)
    assert process.poll() is None


def test_an_observed_engine_boots_with_its_cores_under_ray(client, folder):
    env = harness.vllm_environment(NEWEST, folder, "ray_gpus")
    env["PYTHONPATH"] += f"{os.pathsep}{harness.INSTALLED / 'ray'}"
    env["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # Ray then takes loopback for its address.
    env["RAY_AUTH_TOKEN"] = secrets.token_hex(32)
    ray_port, port = harness.free_port(), harness.free_port()
    ray = [harness.VLLM_PYTHON, "-m", "ray.scripts.scripts", "start", "--head", "--block"]
    ray += harness.flags(
        node_ip_address="127.0.0.1",
        port=ray_port,
        num_gpus=2,
        num_cpus=2,
        include_dashboard="false",
        disable_usage_stats=True,
        object_store_memory=100 << 20,
    )
    vllm = harness.vllm_server(port, data_parallel_size=2, data_parallel_backend="ray")
    observed = {"LAUNCHLINK_ENGINE": "a", "LAUNCHLINK_MODE": "observe"}
    head_env = {key: value for key, value in env.items() if key != "CUDA_VISIBLE_DEVICES"}
    with (
        tempfile.TemporaryDirectory(prefix="ray-") as scratch,
        running(
            [*ray, "--temp-dir", scratch], head_env | {"HOME": scratch}, folder / "ray"
        ) as head,
    ):
        until_it_says("Ray runtime started", head, folder / "ray")
        env |= {**observed, "RAY_ADDRESS": f"127.0.0.1:{ray_port}"}
        with running(vllm, env, folder / "vllm") as engine:
            until_it_says("startup complete", engine, folder / "vllm")
            answer = harness.post(port, "/v1/completions", {"prompt": [5, 6], "max_tokens": 2})
            view = client.get("a")
    assert answer["usage"]["completion_tokens"] == 2
    assert (view.phase, view["data_parallel_size"]) == ("resolved", 2)
