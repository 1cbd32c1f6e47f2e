"""What a plan must know of SGLang before it is imported."""

from __future__ import annotations

from launchlink.adapters.variables import SHARED

PROGRAMS = ("sglang serve", "sglang.launch_server", "dynamo.sglang")
VARIABLES = rf"SGL(ANG)?_\w+|{SHARED}"

NVML_MODULES = ()
KERNEL_MODULES = """
    sgl_kernel flashinfer deep_gemm deep_ep flash_attn flash_mla cuda cutlass quack tilelang
    humming nvidia torch_memory_saver
""".split()  # noqa: SIM905
KERNEL_PACKAGES = "flash|sglang-kernel|deep-|cutlass|quack|tilelang|humming|memory_saver"
OPERATORS = ("sgl_kernel",)


def device_variables(gpu: str) -> dict[str, str]:
    return {} if gpu == "cpu" else {"SGLANG_USE_CPU_ENGINE": "0"}
