"""What a plan must know of vLLM before it is imported."""

from __future__ import annotations

from launchlink.adapters.variables import SHARED

PROGRAMS = (
    "vllm serve",
    "vllm.entrypoints.cli.main serve",
    "vllm.entrypoints.openai.api_server",
    "dynamo.vllm",
)
IMAGES = {"vllm-openai": ["vllm", "serve"]}
"""The entry points of images, for a container that has no command."""
VARIABLES = rf"VLLM_\w+|{SHARED}"

NVML_MODULES = ("vllm.third_party.pynvml",)
KERNEL_MODULES = """
    vllm._C* vllm._*_C vllm._*_C_* vllm.cumem_allocator vllm.third_party.deep_gemm
    vllm.vllm_flash_attn._vllm_fa2_C vllm.vllm_flash_attn._vllm_fa3_C vllm.vllm_flash_attn.cute
    flashinfer flashinfer_cubin deep_gemm deep_ep cuda cutlass quack tilelang humming cudnn nvidia
    torchvision torchaudio torchcodec nixl
""".split()  # noqa: SIM905
KERNEL_PACKAGES = "flash|cutlass|quack|tilelang|humming|cudnn|torch(vision|audio|codec)"
OPERATORS = ("_C", "_moe_C", "_C_cache_ops", "_C_custom_ar", "_C_cuda_utils", "_flashmla_C")


def device_variables(gpu: str) -> dict[str, str]:
    return {"VLLM_TARGET_DEVICE": "cpu" if gpu == "cpu" else "cuda", "VLLM_NO_USAGE_STATS": "1"}
