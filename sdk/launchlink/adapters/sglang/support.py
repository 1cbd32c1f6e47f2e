"""What launchlink knows of SGLang where that is not installed."""

from collections.abc import Sequence

from launchlink.adapters import Endpoint, Planning, Support
from launchlink.adapters.sglang import hashes, server_info
from launchlink.adapters.sglang.rules import SglangRules
from launchlink.adapters.variables import OF_SGLANG

_KERNELS = """
    sgl_kernel flashinfer deep_gemm deep_ep flash_attn flash_mla cuda cutlass quack tilelang
    humming nvidia torch_memory_saver
"""


def _program_for(flags: Sequence[str]) -> list[str]:
    if any(flag.startswith("--dyn-") for flag in flags):
        return ["python", "-m", "dynamo.sglang"]
    return ["sglang", "serve"]


SUPPORT = Support(
    rules=SglangRules(),
    block_hashes=hashes.chain,
    event_media={"CPU_PINNED": "CPU"},
    plugins_variable="SGLANG_PLUGINS",
    endpoint=Endpoint("/server_info", "SGLANG_API_KEY", server_info.read),
    planning=Planning(
        programs=("sglang serve", "sglang.launch_server", "dynamo.sglang"),
        planner=f"{__package__}.planner:PLANNER",
        variables=OF_SGLANG,
        program_for=_program_for,
        served_name_flags=("--served",),
        late_modules=("dynamo",),  # They would make any plan look like a worker's.
        device_variables=lambda gpu: {} if gpu == "cpu" else {"SGLANG_USE_CPU_ENGINE": "0"},
        kernel_modules=_KERNELS.split(),
        kernel_packages="flash|sglang-kernel|deep-|cutlass|quack|tilelang|humming|memory_saver",
        operators=("sgl_kernel",),
    ),
)
