"""The fields that each SGLang still reads off its raw record, where no declaration reaches.

tests/engines/test_raw_reads.py scans the source of each version, and fails if this differs.
"""

from __future__ import annotations

import re
from collections.abc import Iterable

_EVERYWHERE = """
    base_gpu_id decoupled_spec_bind_endpoint decoupled_spec_connect_endpoints decoupled_spec_rank
    decoupled_spec_role dist_init_addr enable_hisparse enable_mamba_cache_stochastic_rounding
    enable_mis engine_info_bootstrap_port export_metrics_to_file export_metrics_to_file_dir host
    log_level mamba_backend mamba_cache_philox_rounds mem_fraction_static mm_enable_dp_encoder
    model_path modelexpress_config nccl_port nnodes numa_node port sampling_mask_max_tokens
    ssl_ca_certs ssl_certfile tokenizer_worker_num uvicorn_access_log_exclude_prefixes
    """

_BY_VERSION = {
    "0.5.20": """
        grpc_mode smg_grpc_mode tokenizer_path tp_size
        """,
    "0.5.21": """
        enable_linker_mla_dedup enable_lmcache enable_pd_role_switch grpc_mode smg_grpc_mode
        tokenizer_path tp_size
        """,
    "0.5.22": """
        device enable_linker_mla_dedup enable_lmcache enable_pd_role_switch file_storage_path
        grpc_mode max_running_requests return_hidden_states_mode smg_grpc_mode tokenizer_path
        watermark_config
        """,
    "0.5.23": """
        device dtype enable_linker_mla_dedup enable_lmcache enable_pd_role_switch file_storage_path
        gc_threshold grpc_mode max_running_requests return_hidden_states_mode smg_grpc_mode
        tokenizer_path watermark_config
        """,
    "1.0.1": """
        cuda_graph_persistence cuda_graph_persistence_config device disaggregation_transfer_backend
        dtype elastic_ep_backend elastic_ep_initial_size elastic_ep_scale_timeout
        enable_hierarchical_cache enable_linker_mla_dedup enable_lmcache enable_pd_role_switch
        enable_prefill_weight_versions enable_strict_thinking enable_unified_cache_external_linker
        encoder_only ep_join_mode file_storage_path gc_threshold hicache_storage_backend
        indexer_kv_cache_dtype kv_cache_dtype load_format max_prefill_tokens max_running_requests
        moe_a2a_backend moe_runner_backend node_rank pp_size return_hidden_states_mode
        rl_on_policy_target speculative_accept_threshold_acc speculative_accept_threshold_single
        speculative_algorithm speculative_draft_load_format speculative_eagle_topk
        speculative_moe_runner_backend speculative_use_rejection_sampling startup_weight_load_mode
        tp_size watchdog_timeout watermark_config watermark_context_window watermark_default_enabled
        watermark_enforce_all watermark_key watermark_key_b watermark_keys watermark_max_probability
        watermark_mixing_probability weight_cache_mode weight_loader_drop_cache_after_load
        weight_loader_prefetch_checkpoints
        """,
}

RAW_READS = {
    version: frozenset(f"{_EVERYWHERE} {fields}".split()) for version, fields in _BY_VERSION.items()
}


def raw_reads_of(version: str, fields: Iterable[str]) -> frozenset[str]:
    """A patch release reads what its predecessor does. In another series, any field may be read."""
    if not (parsed := re.match(r"(\d+\.\d+\.)(\d+)(\.?(?:dev|a|b|rc))?", version)):
        return frozenset(fields)
    series, patch, unreleased = parsed.groups()
    scanned = {
        int(known.removeprefix(series)): reads
        for known, reads in RAW_READS.items()
        if known.startswith(series)
    }
    earlier = sorted(number for number in scanned if number <= int(patch))
    if not earlier:
        return frozenset(fields)
    # A development build may read what its release will, or what the release before it did.
    between = unreleased and int(patch) in scanned
    return frozenset().union(*(scanned[number] for number in earlier[-2 if between else -1 :]))
