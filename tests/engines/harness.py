"""Runs real SGLang and vLLM on a CPU, on loopback only."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import grpc
import msgspec
import zmq
from grpc_health.v1 import health_pb2
from grpc_health.v1.health_pb2_grpc import HealthStub

from tests.engines import releases
from tests.preloading import Template
from tests.support import process

HERE = Path(__file__).parent
ROOT = HERE.parent.parent
INSTALLED = Path(sys.prefix).parent
MODEL = INSTALLED / "model"
VERSIONS = releases.booted("sglang")
VLLM_VERSIONS = releases.booted("vllm")
VLLM_PYTHON = str(INSTALLED / "vllm-env" / "bin" / "python")
VLLM_DRIVER = [VLLM_PYTHON, "-m", "tests.engines.vllm_driver"]
BOOT = 300
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))
TWO_RANKS = {"SGLANG_CPU_OMP_THREADS_BIND": "0|1"}

CPU = {
    "model_path": str(MODEL),
    "device": "cpu",
    "attention_backend": "torch_native",
    "disable_overlap_schedule": True,
    "grammar_backend": "none",
    "sleep_on_idle": True,  # Else it spins, and starves the tests beside it.
    "max_total_tokens": 2048,
    "context_length": 512,
    "mem_fraction_static": 0.9,
    "host": "127.0.0.1",
}

VLLM_ARGUMENTS = {"model": str(MODEL), "max_model_len": 512, "enforce_eager": True}
KERNEL_LESS = {
    **VLLM_ARGUMENTS,
    "worker_cls": "tests.engines.vllm_worker.Worker",
    # By its class, since the CPU platform turns the name "uni" into "mp".
    "distributed_executor_backend": "vllm.v1.executor.uniproc_executor.UniProcExecutor",
}

# Left alone, the engines probe a public address to learn their own, and listen on all of them.
HOSTS = [
    *("SGLANG_HOST_IP", "VLLM_HOST_IP", "DYN_EVENT_PLANE_HOST", "DYN_TCP_RPC_HOST"),
    *("DYN_TCP_RESPONSE_STREAM_HOST", "DYN_SYSTEM_HOST"),
]
LOOPBACK = {
    **dict.fromkeys(HOSTS, "127.0.0.1"),
    "GLOO_SOCKET_IFNAME": "lo",
    "DYN_SELF_HOST_METADATA": "false",
    "VLLM_NO_USAGE_STATS": "1",
    "DO_NOT_TRACK": "1",
    "HF_HUB_OFFLINE": "1",
}
COMMON = {
    **LOOPBACK,
    "PYTHONDONTWRITEBYTECODE": "",  # Without bytecode, each import of SGLang takes 20 s.
    "OMP_WAIT_POLICY": "PASSIVE",
    "TRITON_INTERPRET": "1",
    "HOME": str(INSTALLED / "home"),
}
VLLM_ON_CPU = {
    "VLLM_TARGET_DEVICE": "cpu",
    "CUDA_VISIBLE_DEVICES": "",
    "VLLM_CPU_KVCACHE_SPACE": "1",
}

# What the tests preload. An engine's own modules are never among them: when those load, beside the
# plugin, is part of what is tested. Nor is gRPC, whose absence some tests check.
LIBRARIES = [
    *("torch", "torch._dynamo.repro.after_dynamo", "torch._inductor.compile_fx"),
    *("transformers.image_processing_utils", "transformers.modeling_utils"),
    *("transformers.models.auto.modeling_auto", "transformers.models.auto.processing_auto"),
    *("aiohttp.web", "fastapi", "openai.types.responses", "requests", "uvicorn", "xgrammar"),
]
SGLANG_LIBRARIES = [*LIBRARIES, "torch.utils.cpp_extension", "triton.experimental.gluon"]
VLLM_LIBRARIES = [*LIBRARIES, "compressed_tensors", "jsonschema", "openai.types.realtime"]


def package(version, engine="sglang"):
    folder = INSTALLED / f"{engine}-{version}"
    assert folder.is_dir(), f"{engine} {version} is not installed: run `make engines`"
    return folder


def with_pins(engine, version):
    package(version, engine)
    return [INSTALLED / name for name in releases.folders(engine, version)]


def environment(version, folder, *stand_ins):
    path = [*with_pins("sglang", version), HERE / "shims"]
    path += [*(HERE / "stand_ins" / name for name in stand_ins), ROOT, ROOT / "sdk"]
    libraries = {**COMMON, **search_path(HERE / "shims")}
    return {
        **os.environ,
        **COMMON,
        **search_path(*path),
        **Template(sys.executable, SGLANG_LIBRARIES, libraries).variable(),
        "STAND_IN_MARKS": str(folder),
    }


def vllm_environment(version, folder, *stand_ins, dynamo=False):
    path = with_pins("vllm", version)
    libraries = {**COMMON, **VLLM_ON_CPU, **search_path(path[-1])}
    if dynamo:
        path.append(INSTALLED / "vllm-dynamo")
    path += [ROOT, ROOT / "sdk", *(HERE / "stand_ins" / name for name in stand_ins)]
    return {
        **os.environ,
        **COMMON,
        **VLLM_ON_CPU,
        **search_path(*path),
        **Template(VLLM_PYTHON, VLLM_LIBRARIES, libraries).variable(),
        "STAND_IN_MARKS": str(folder),
    }


def search_path(*folders):
    return {"PYTHONPATH": os.pathsep.join(map(str, folders))}


def flags(**fields):
    words = []
    for key, value in fields.items():
        words.append("--" + key.replace("_", "-"))
        if value is not True:
            words.append(json.dumps(value) if isinstance(value, dict) else str(value))
    return words


def server(port, **fields):
    # SGLang would pick a port, and bind it only seconds later, when a test beside it may have it.
    # Data-parallel ranks each need their own, and a command for several engines has no real port.
    if isinstance(port, int) and not {"dp_size", "nnodes"} & fields.keys():
        fields = {"nccl_port": free_port(), **fields}
    return [sys.executable, "-m", "sglang.launch_server", *flags(**{**CPU, **fields}, port=port)]


def vllm_server(port, **fields):
    fields = {**KERNEL_LESS, "host": "127.0.0.1", "port": port, **fields}
    model = fields.pop("model")
    return [VLLM_PYTHON, "-m", "vllm.entrypoints.cli.main", "serve", model, *flags(**fields)]


def free_port(count=1):
    """The first of `count` free ports in a row, below those that SGLang draws for itself."""
    while True:
        first = 20000 + int.from_bytes(os.urandom(2), "big") % 10000
        with contextlib.ExitStack() as held, contextlib.suppress(OSError):
            for port in range(first, first + count):
                held.enter_context(socket.socket()).bind(("127.0.0.1", port))
            return first


@contextlib.contextmanager
def running(command, env, log):
    """The process, in a session of its own that ends with the block."""
    with open(log, "ab") as output:
        started = subprocess.Popen(
            command,
            env=env,
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        yield started
    except BaseException:
        print(Path(log).read_text()[-6000:])
        raise
    finally:
        # vLLM's supervisor gives each of its servers a process group of its own.
        for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
            with contextlib.suppress(ProcessLookupError):
                if os.getsid(pid) == started.pid:
                    os.killpg(os.getpgid(pid), signal.SIGKILL)
        started.wait()
        started.stdin.close()


@contextlib.contextmanager
def answering(command, env, log):
    """A function that sends the process one line of JSON, and gives its answer."""
    with (
        open(log, "w") as errors,
        process(command, env=env, stdin=subprocess.PIPE, stderr=errors) as p,
    ):

        def ask(**request):
            print(json.dumps(request), file=p.stdin, flush=True)
            answer = p.stdout.readline()
            assert answer, Path(log).read_text()[-4000:]
            return json.loads(answer)

        yield ask


def post(port, path, body, key=None):
    headers = {"Content-Type": "application/json"}
    if key:
        headers["Authorization"] = f"Bearer {key}"
    request = urllib.request.Request(
        f"http://127.0.0.1:{port}{path}", json.dumps(body).encode(), headers
    )
    with DIRECT.open(request, timeout=120) as r:
        return json.loads(r.read() or "null")


def get(port, path):
    with DIRECT.open(f"http://127.0.0.1:{port}{path}", timeout=120) as response:
        return response.read()


def until_idle(port, key=None):
    """SGLang answers a request before its scheduler is idle, and until then refuses to release
    memory or load weights. Only a flush of its cache can wait for that."""
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    url = f"http://127.0.0.1:{port}/flush_cache?timeout=100"
    DIRECT.open(urllib.request.Request(url, headers=headers), timeout=120).close()


def grpc_health(port):
    with grpc.insecure_channel(f"127.0.0.1:{port}") as channel:
        answer = HealthStub(channel).Check(health_pb2.HealthCheckRequest(), timeout=120)
    return health_pb2.HealthCheckResponse.ServingStatus.Name(answer.status)


def generate(port, tokens, key=None, **options):
    body = {"input_ids": tokens, "sampling_params": {"max_new_tokens": 4}, **options}
    return post(port, "/generate", body, key)


def fresh_tokens(count):
    return [100 + byte for byte in os.urandom(count)]


def first_message(endpoint, stir, topic="", wanted=lambda message: message):
    """Decodes what arrives there. `stir` repeats, since a subscriber joins without notice."""
    with zmq.Context.instance().socket(zmq.SUB) as subscriber:
        subscriber.subscribe(topic)
        subscriber.connect(endpoint)
        deadline = time.monotonic() + 120
        while time.monotonic() < deadline:
            stir()
            while subscriber.poll(500) and time.monotonic() < deadline:
                if found := wanted(msgspec.msgpack.decode(subscriber.recv_multipart()[-1])):
                    return found
    raise TimeoutError(f"nothing arrived at {endpoint}")


def stored_block_sizes(batch):
    """The size that each BlockStored event of a batch states."""
    return {event["block_size"] for event in batch[1] if event["type"] == "BlockStored"}


def busy(metrics):
    """Forward-pass metrics, unless they are an idle heartbeat."""
    return metrics if metrics["wall_time"] > 0 else None
