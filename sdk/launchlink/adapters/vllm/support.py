"""What launchlink knows of vLLM where that is not installed."""

from typing import Any

from launchlink.adapters import Planning, Support
from launchlink.adapters.variables import OF_VLLM
from launchlink.adapters.vllm.rules import VllmRules

_KERNELS = """
    vllm._C* vllm._*_C vllm._*_C_* vllm.cumem_allocator vllm.third_party.deep_gemm
    vllm.vllm_flash_attn._vllm_fa2_C vllm.vllm_flash_attn._vllm_fa3_C vllm.vllm_flash_attn.cute
    flashinfer flashinfer_cubin deep_gemm deep_ep cuda cutlass quack tilelang humming cudnn nvidia
    torchvision torchaudio torchcodec nixl
"""


def _block_hashes(*prompt: Any) -> list[int] | list[bytes]:
    from launchlink.adapters.vllm import hashes  # It needs the extra `events`.

    return hashes.chain(*prompt)


def _device_variables(gpu: str) -> dict[str, str]:
    return {"VLLM_TARGET_DEVICE": "cpu" if gpu == "cpu" else "cuda", "VLLM_NO_USAGE_STATS": "1"}


SUPPORT = Support(
    rules=VllmRules(),
    block_hashes=_block_hashes,
    plugins_variable="VLLM_PLUGINS",
    planning=Planning(
        programs=(
            "vllm serve",
            "vllm.entrypoints.cli.main serve",
            "vllm.entrypoints.openai.api_server",
            "dynamo.vllm",
        ),
        planner=f"{__package__}.planner:PLANNER",
        variables=OF_VLLM,
        served_name_flags=("--served",),
        late_modules=("dynamo",),  # They would make any plan look like a worker's.
        images={"vllm-openai": ["vllm", "serve"]},
        device_variables=_device_variables,
        nvml_modules=("vllm.third_party.pynvml",),
        kernel_modules=_KERNELS.split(),
        kernel_packages="flash|cutlass|quack|tilelang|humming|cudnn|torch(vision|audio|codec)",
        operators=("_C", "_moe_C", "_C_cache_ops", "_C_custom_ar", "_C_cuda_utils", "_flashmla_C"),
    ),
)
