"""What an SGLang prefill and decode must agree on, from the functions that lay out their caches."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from typing import Any

import torch
from sglang.srt.runtime_context import get_context

from launchlink.adapters import Transfer
from launchlink.adapters.sglang.facts import role_in


def of_scheduler(scheduler: Any) -> Transfer | None:
    if role_in(_asked("disaggregation_mode")) == "aggregated":
        return None
    runner = scheduler.tp_worker.model_runner
    return _transfer(scheduler.model_config, runner.kv_cache_dtype_str, runner.kv_cache_dtype)


def of_config(model: Any) -> Transfer | None:
    """For a plan, which has no model runner to ask for the cache's type."""
    if role_in(_asked("disaggregation_mode")) == "aggregated":
        return None
    name = _asked("kv_cache_dtype")
    if name == "auto" and "kv_cache" in str(getattr(model.hf_config, "quantization_config", "")):
        return _transfer(model, None, None)  # The checkpoint may choose another.
    built = {"auto": model.dtype, "fp8_e4m3": torch.float8_e4m3fn, "bfloat16": torch.bfloat16}
    return _transfer(model, name, built.get(name))


def _transfer(model: Any, dtype_name: str | None, dtype: Any) -> Transfer:
    from sglang.srt.disaggregation.common.conn import CommonKVManager, PrefillServerInfo
    from sglang.srt.speculative.spec_info import SpeculativeAlgorithm

    announces = tuple(field.name for field in dataclasses.fields(PrefillServerInfo))
    algorithm = SpeculativeAlgorithm.from_string(_asked("speculative_algorithm"))
    terms = {
        "page_size": _asked("page_size"),
        # These read the draft's cache that their prefill has written.
        "speculative_algorithm": algorithm.name if algorithm.is_dflash_family() else None,
        **({"kv_cache_dtype": dtype_name} if dtype_name else {}),
        **({"kv.dtype": str(dtype).removeprefix("torch.")} if dtype else {}),
        **dict(_layout(model, dtype)),
    }
    if "decode_allocation_policy" in announces:
        key = "disaggregation_decode_allocation_policy"
        terms[key] = _asked(key)
    # Before 1.0, a decode builds that class from the message without picking the fields it knows.
    strict = "fields" not in CommonKVManager.try_ensure_parallel_info.__code__.co_names
    return Transfer(_asked("disaggregation_transfer_backend"), terms, announces, strict)


def _layout(model: Any, dtype: Any) -> Iterator[tuple[str, Any]]:
    """The handshake compares little of this. A difference corrupts the cache instead."""
    from sglang.srt.configs.hybrid_arch import mambaish_config
    from sglang.srt.configs.mamba_utils import mamba2_state_dtype
    from sglang.srt.configs.model_config import is_deepseek_v4

    yield "the model's architecture", model.hf_config.architectures[0]
    yield "the model's layers", model.num_hidden_layers
    yield "the model's heads and their size", [model.get_total_num_kv_heads(), model.head_dim]
    if mamba := mambaish_config(model):
        yield "mamba_ssm_dtype", str(mamba2_state_dtype(mamba).temporal).removeprefix("torch.")
    if is_deepseek_v4(model.hf_config):
        from sglang.srt.mem_cache import deepseek_v4_memory_pool as pool

        if select := getattr(pool, "select_dsv4_kv_layout", None):  # From 0.5.21.
            layout, compressed = select()
            uniform = _asked("dsv4_attn_backend") == "trtllm"
            yield "the cache's layout", "trtllm" if uniform else [layout.name, compressed]
    elif model.attention_arch.name == "MLA" and dtype:
        from sglang.srt.mem_cache.kv_cache_configurator import calculate_mla_kv_cache_dim

        width = calculate_mla_kv_cache_dim(model_config=model, kv_cache_dtype=dtype)
        yield "the cache's bytes for each token and layer", width * dtype.itemsize


def _asked(key: str) -> Any:
    return get_context().config_leaf(key)
