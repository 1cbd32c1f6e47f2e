"""Makes this process see a GPU that is not there, and none that is.

An engine asks through torch, Triton, NVML and `nvidia-smi`. Some of its modules ask as they are
imported. So all four are replaced before the engine is imported, and whatever the engine builds on
them gets the same answer.
"""

from __future__ import annotations

import importlib.util
import os
import re
import subprocess
import sys
from collections.abc import Callable
from types import ModuleType, SimpleNamespace
from typing import Any

import torch

from launchlink.planning import stubs
from launchlink.planning.gpus import CUDA, DRIVER, GPUS, Gpu
from launchlink.planning.stubs import Stub, anything

_PLENTY = 1024
_TOOLS = re.compile(
    r"(nvidia|rocm|amd|hl|npu|xpu|ppu)-smi|rocminfo|mthreads-gmi|nvcc|lscpu|numactl"
)
_LIBRARIES = re.compile(r"lib(cuda|nvidia|nccl|amdhip|hsa|amd_smi|ibverbs|ze_)")
_DEVICES = re.compile(r"/dev/(nvidia|kfd|dri|infiniband)|/proc/driver|/sys/(class|bus)/")
_NETWORK_CARDS = "/sys/class/infiniband"

node = SimpleNamespace(gpus=None, network_cards=(), kernels={})
"""What differs from job to job. With no count, it has as many GPUs as anybody asks for."""


def pretend(kind: str, nvml_modules: tuple[str, ...] = ()) -> None:
    gpu = GPUS.get(kind)  # None for a machine with only a CPU.
    for variable in ("CUDA_VISIBLE_DEVICES", "NVIDIA_VISIBLE_DEVICES"):
        os.environ.pop(variable, None)
    for other in (torch.cuda, torch.xpu, torch.mps, torch.backends.mps, torch.mtia):
        vars(other).update(is_available=lambda: False, device_count=lambda: 0)
    vars(torch.accelerator)["current_accelerator"] = _always(None)
    vars(torch.version).update(hip=None, cuda=gpu and CUDA)
    stubs.stand_in(["pynvml", *nvml_modules], lambda name: _nvml(name, gpu))
    if gpu:  # A plan for the CPU is for this machine's, which the engine may look at.
        _replace_tools(gpu)
        _replace_network_cards()
        sys.addaudithook(_refuse_the_real_machine)
        importlib.import_module("torch._dynamo")  # It lists torch's own functions as it loads.
        vars(torch.cuda).update(_cuda(gpu))
        vars(torch.accelerator).update(_accelerator(gpu))
        vars(torch.cpu)["_is_amx_tile_supported"] = _always(False)
        _replace_tritons_driver()


def _always(answer: object) -> Callable[..., Any]:
    return lambda *_, **__: answer


def _count(*_: object) -> int:
    return node.gpus or _PLENTY


def _cuda(gpu: Gpu) -> dict[str, Any]:
    memory, (major, minor) = gpu.mebibytes << 20, gpu.capability
    properties = SimpleNamespace(
        name=gpu.name,
        major=major,
        minor=minor,
        total_memory=memory,
        multi_processor_count=gpu.multiprocessors,
        shared_memory_per_block_optin=(99 if minor == 9 else 163 if major == 8 else 227) << 10,
        is_integrated=False,
        warp_size=32,
        gcnArchName=gpu.name,
    )
    return {
        "is_available": _always(True),
        "is_initialized": _always(False),
        "_is_compiled": _always(True),
        "is_bf16_supported": _always(True),
        "is_current_stream_capturing": _always(False),
        "device_count": _count,
        "_device_count_nvml": _count,
        "_get_nvml_device_index": _always(0),
        "current_device": _always(0),
        "get_device_name": _always(gpu.name),
        "get_device_capability": _always(gpu.capability),
        "get_device_properties": _always(properties),
        "mem_get_info": _always((memory, memory)),
        "device": anything("device"),
        **{name: anything(name) for name in ("Stream", "Event", "current_stream", "stream")},
        **dict.fromkeys(
            ("init", "_lazy_init", "set_device", "set_stream", "synchronize", "empty_cache"),
            _always(None),
        ),
    }


def _accelerator(gpu: Gpu) -> dict[str, Any]:
    return {
        "is_available": _always(False),  # Else torch itself would want a device.
        "device_count": _count,
        "current_device_index": _always(0),
        "get_memory_info": _always((gpu.mebibytes << 20,) * 2),
        "current_stream": anything("current_stream"),
        **dict.fromkeys(("set_device_index", "synchronize", "empty_cache"), _always(None)),
    }


def _replace_tritons_driver() -> None:
    if not importlib.util.find_spec("triton"):  # An engine may go on, and resolve otherwise.
        raise ImportError("a plan for a GPU needs the package triton beside the engine")
    gpu = torch.cuda.get_device_properties(0)
    target = importlib.import_module("triton.backends.compiler").GPUTarget
    driver = anything("driver")
    driver.get_current_device = _always(0)
    driver.get_current_target = _always(target("cuda", gpu.major * 10 + gpu.minor, gpu.warp_size))
    driver.utils.get_device_properties = _always(
        {
            "max_shared_mem": gpu.shared_memory_per_block_optin,
            "multiprocessor_count": gpu.multi_processor_count,
            "warpSize": gpu.warp_size,
        }
    )
    importlib.import_module("triton.runtime").driver.set_active(driver)


def _nvml(name: str, gpu: Gpu | None) -> ModuleType:
    module = Stub(name)
    if not gpu:
        vars(module)["nvmlDeviceGetCount"] = _always(0)
        return module
    memory = gpu.mebibytes << 20
    vars(module).update(
        nvmlDeviceGetCount=lambda: min(_count(), 8),
        nvmlDeviceGetName=_always(gpu.name),
        nvmlDeviceGetCudaComputeCapability=_always(gpu.capability),
        nvmlDeviceGetMemoryInfo=_always(SimpleNamespace(total=memory, free=memory, used=0)),
        nvmlSystemGetDriverVersion=_always(DRIVER),
        nvmlSystemGetConfComputeState=_always(SimpleNamespace(ccFeature=0, environment=0)),
    )
    return module


def _replace_tools(gpu: Gpu) -> None:
    """`nvidia-smi` answers its queries. No other tool that looks at hardware is there."""
    start = subprocess.Popen.__init__
    facts = {
        "name": gpu.name,
        "memory.total": gpu.mebibytes,
        "driver_version": DRIVER,
        "compute_cap": "{}.{}".format(*gpu.capability),
    }

    def replaced(process: Any, args: Any, *rest: Any, **options: Any) -> None:
        text = args if isinstance(args, str) else " ".join(map(str, args))
        if _TOOLS.fullmatch(tool := os.path.basename(text.partition(" ")[0])):
            query = re.search(r"--query-gpu=(\S+)", text)
            asked = query[1].split(",") if query and tool == "nvidia-smi" else []
            if not (asked and facts.keys() >= set(asked)):
                process._child_created = False
                raise FileNotFoundError(tool)
            args, options["shell"] = ["echo", ", ".join(str(facts[key]) for key in asked)], False
        start(process, args, *rest, **options)

    subprocess.Popen.__init__ = replaced  # type: ignore[assignment]


def _replace_network_cards() -> None:
    listdir, isdir = os.listdir, os.path.isdir
    vars(os)["listdir"] = lambda path=".": (
        list(node.network_cards) if path == _NETWORK_CARDS else listdir(path)
    )
    vars(os.path)["isdir"] = lambda path: path == _NETWORK_CARDS or isdir(path)


def _refuse_the_real_machine(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "ctypes.dlopen" and _LIBRARIES.search(str(arguments[0])):
        raise OSError(f"a plan does not load {arguments[0]}")
    if event in ("open", "os.listdir", "os.scandir") and _DEVICES.match(str(arguments[0])):
        raise FileNotFoundError(f"a plan does not read {arguments[0]}")
