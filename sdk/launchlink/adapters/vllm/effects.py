"""What a field's value comes to in vLLM: in another spelling, or shadowed by another field."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from launchlink.adapters.spelling import only_spelled_out
from launchlink.model.values import Value

if TYPE_CHECKING:
    from launchlink.adapters import Decision

# Choices that vLLM carries out and then rewrites, each with what the field holds afterwards.
_REWRITTEN = {
    ("dtype", "half"): "float16",
    ("dtype", "float"): "float32",
    # The rest of each of these goes into another field of the same group.
    ("attention_backend", "CAKE"): "FLASHINFER",
    ("attention_backend", "CUTLASS_MSA"): None,
    ("attention_backend", "TRITON_MSA"): None,
    ("kv_cache_dtype", "nvfp4_swa_fp8"): "nvfp4",
    ("kv_cache_dtype", "nvfp4_4over6_swa_fp8"): "nvfp4_4over6",
}


def respells(
    declared: Mapping[str, Any], source: str, key: str, before: Value, after: Value
) -> bool:
    if key in ("max_model_len", "context_length"):  # -1 asks for what fits, in two steps.
        return -1 in (before, declared.get("max_model_len"))
    if (key, str(before)) in _REWRITTEN:
        return after == _REWRITTEN[key, str(before)]
    if key == "kv_events_config" and isinstance(before, dict):  # With its defaults filled in.
        return isinstance(after, dict) and before.items() <= after.items()
    if key == "cudagraph_capture_sizes" and isinstance(before, list):
        return isinstance(after, list) and set(after) == set(before)
    return only_spelled_out(key, before, after)


def shadowed(held: Mapping[str, Any]) -> list[Decision]:
    """The fields that another has made void.

    gpu_memory_utilization is never among them, since it still says how much memory must be free.
    """
    blocks, size = "num_gpu_blocks_override", "kv_cache_memory_bytes"
    both = isinstance(held.get(blocks), int) and isinstance(held.get(size), int)
    return [(blocks, {size: None})] if both else []
