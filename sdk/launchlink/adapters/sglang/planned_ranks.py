"""What SGLang's schedulers would say or refuse, as far as the published configuration tells."""

from __future__ import annotations

import itertools
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from sglang.srt import runtime_context
from sglang.srt.arg_groups.model_override_base import model_config_of, resolving_view
from sglang.srt.arg_groups.overrides import kv_event_block_size_of
from sglang.srt.speculative.spec_info import SpeculativeAlgorithm

from launchlink.adapters import CacheGroup, Description, Facts, KvDescription, NoticeCode, Reading
from launchlink.adapters.sglang import events, transfer, versions
from launchlink.planning.boot import check_fit
from launchlink.planning.models import least_bytes

_EXPERTS = ("n_routed_experts", "num_experts", "num_local_experts")
# Each keeps some weights off the GPU. Not every version has them all.
_OFFLOADS = ("cpu_offload_gb", "offload_group_size", "kt_weight_path", "enable_paged_experts")


def ranks(record: Any, unchecked: list[str]) -> list[Description]:
    """Takes the place of each scheduler of this node in turn, and asks what it would be asked."""
    resolved, parallel = resolving_view(record), runtime_context.get_parallel()
    if resolved.model_path.lower() not in ("none", "dummy") and torch.cuda.is_available():
        _check_split(model_config_of(record), resolved)
        _check_weights(model_config_of(record), resolved, unchecked)
    reading = Reading()
    terms = reading.fact("transfer terms", lambda: transfer.of_config(model_config_of(record)))
    # SGLang's function misses that a sliding-window cache is never widened.
    windowed = resolved.dcp_size > 1 and model_config_of(record).is_hybrid_swa
    eagle = SpeculativeAlgorithm.from_string(resolved.speculative_algorithm).is_eagle()
    block = resolved.page_size if windowed else kv_event_block_size_of(resolved)
    caches = not resolved.disable_radix_cache
    kv = KvDescription(
        page_size=resolved.page_size,
        event_block_size=block,
        total_blocks=None,
        dtype=None,
        bigram=eagle and not _has_mamba_states(record),
        hashing=versions.hashing(block, events.is_dynamo_format()) if caches else None,
        groups=(CacheGroup(0, "full", block),),
    )
    alike = Facts(kv=kv, notices=(*events.notices(caches), *reading.notices), transfer=terms)
    if not resolved.kv_events_config:
        return [Description(0, alike)]
    stages, shards = versions.local_ranks()
    replicas = range(versions.dp_ranks() if parallel.attn_dp_size == 1 else 1)
    found: list[Description] = []
    for replica, stage, shard in itertools.product(replicas, stages, shards):
        reading, place = Reading(), versions.planned_place(record, replica, stage, shard)
        with_socket = partial(events.with_socket, kv, place)
        own = reading.fact("KV event socket", with_socket, NoticeCode.NO_KV_EVENTS) or kv
        facts = replace(alike, kv=own, notices=(*alike.notices, *reading.notices))
        found.append(Description(len(found), facts))
    return found


def _check_split(model: Any, resolved: Any) -> None:
    """What the layers assert as they are built."""
    from sglang.srt.model_executor.model_runner_components import moe_ep_setup

    parallel, text = runtime_context.get_parallel(), model.hf_text_config
    width, heads = parallel.attn_tp_size, model.num_attention_heads
    shared = heads if model.attention_arch.name == "MLA" else model.get_total_num_kv_heads()
    if heads % width or (shared % width and width % shared):
        raise ValueError(
            f"the model's {heads} attention heads ({shared} for keys and values) cannot be split "
            f"between {width} GPUs"
        )
    if parallel.pp_size > model.num_hidden_layers:
        raise ValueError(f"the model has fewer layers than the {parallel.pp_size} pipeline stages")
    counts = (getattr(text, key, None) for key in _EXPERTS)
    if experts := next((count for count in counts if type(count) is int), 0):
        experts += resolved.ep_num_redundant_experts
        if experts % parallel.moe_ep_size:
            raise ValueError(
                f"{experts} experts cannot be split between {parallel.moe_ep_size} GPUs"
            )
    moe_ep_setup.check_quantized_moe_compatibility(
        model_config=model,
        tp_size=parallel.tp_size,
        moe_ep_size=parallel.moe_ep_size,
        moe_dp_size=parallel.moe_dp_size,
    )


def _check_weights(model: Any, resolved: Any, unchecked: list[str]) -> None:
    parallel = runtime_context.get_parallel()
    shards = parallel.tp_size * parallel.pp_size
    replicas = parallel.dp_size if parallel.attn_dp_size == 1 else 1
    offloaded = any((getattr(resolved, key, None) or 0) not in (0, -1) for key in _OFFLOADS)
    least = None
    if not offloaded and resolved.json_model_override_args in (None, "{}"):
        least = least_bytes(resolved.model_path, resolved.revision, model.quantization)
    if least is None:
        unchecked.append("whether the weights fit, since their size cannot be told from the config")
    check_fit(
        (least or 0) // shards, resolved.mem_fraction_static, shards * replicas // parallel.nnodes
    )


def _has_mamba_states(record: Any) -> bool:
    from sglang.srt.mem_cache.kv_cache_builder import uses_ssm_state  # It takes seconds.

    return bool(uses_ssm_state(model_config_of(record)))
