"""SGLang's free-form options, and the keys in them whose text is known to be harmless."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

from launchlink.model.schema import maps_to_text


def _keys(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Not a node's own address or id, which would only be noise in a diff.
_STORAGE = _keys("""
    backend backend_name class_name module_path transport_class transport_module_path protocol
    eviction_policy load_mode extra_backend_tag device_name global_segment_size local_buffer_size
    hbm_segment_size max_size min_free_space master_address master_server_address manager_address
    metadata_server file_storage_path local_dir ssd_backend ssd_durability_mode ssd_io_backend
    ssd_offload_path ssd_storage_dir kv_events_endpoint kv_events_topic bucket region
""")
_FREE_FORM = {
    "hicache_storage_backend_extra_config": _STORAGE,
    "unified_cache_external_linker_config": _STORAGE,
    "hi_engram_config": _STORAGE,
    "model_loader_extra_config": _keys(
        "pattern presharded_path draft_presharded_path qlora_adapter_name_or_path"
    ),
    "modelexpress_config": _keys("url transport model_name"),
    "forward_hooks": _keys("name target_modules hook_factory"),
    "sidecar_args": _keys("host port log_level sidecar_shutdown_timeout"),
    "watermark_config": _keys("algorithm"),
}
FREE_FORM_FLAGS = {f"--{key.replace('_', '-')}": keys for key, keys in _FREE_FORM.items()}
# Maps that describe the model or its tuning. Any other, as of a newer SGLang, is free-form.
_PLAIN = _keys("""
    default_chat_template_kwargs engram_config extra_metric_labels lora_paths mm_process_config
    cuda_graph_config modelopt_quant preferred_sampling_params radix_eviction_policy_config
""")


def free_form(key: str, annotation: Any) -> Mapping[str, Collection[str]]:
    # SGLang types many of its JSON options as text, so only their names tell.
    unknown = key.endswith("extra_config") or (maps_to_text(annotation) and key not in _PLAIN)
    return {key: _FREE_FORM.get(key, ())} if unknown or key in _FREE_FORM else {}
