"""vLLM's free-form options, and the keys in them whose text is known to be harmless."""

from __future__ import annotations

import dataclasses
import functools
import typing
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from vllm.config import VllmConfig

from launchlink.model.schema import maps_to_text


def _keys(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Not a node's own address or id, which would only be noise in a diff.
_CONNECTOR = _keys("""
    kv_connector kv_connector_module_path kv_role kv_buffer_device ec_connector ec_role load_policy
    backend backends mode access_mode transfer_mode send_type protocol mooncake_protocol device_name
    ec_transport spec_name spec_module_path type module_path eviction_policy store_trigger locality
    cache_policy_module_path kv_offload_backend fs_backend fs_backend_module_path key_namespace
    cache_prefix embedding_cache_prefix embedding_model_identity shared_storage_path disk_path
    root_dir hf3fs_storage_path hf3fs_metadata_server_url proxy_ip proxy_port bucket region
    cpu_bytes_to_use cpu_bytes_to_use_per_rank block_size lmcache.mp.host lmcache.mp.server_urls
""")
_FREE_FORM = {
    # A MultiConnector's own connectors stand inside this one.
    "kv_connector_extra_config": _CONNECTOR,
    "ec_connector_extra_config": _CONNECTOR,
    "object_store_extra_config": _CONNECTOR,
    "model_loader_extra_config": _keys("""
        pattern tensorizer_uri tensorizer_dir lora_dir s3_endpoint encryption_keyfile dtype device
    """),
    "additional_config": _keys("""
        gdn_prefill_backend kda_prefill_backend kda_decode_backend kda_spec_decode_backend
        kda_prefill_checkpoint kda_prefill_conv decode_backend policy zaya_router_fold zaya_hip_moe
        dspark_fused_markov
    """),
    "ray_runtime_env": _keys("working_dir py_modules py_executable"),
    "watermark_config": _keys("algorithm prf deduplicate_contexts key_file"),
}
# On a command line, an option is a flag of its own, or a key in another flag's JSON.
FREE_FORM_FLAGS = _FREE_FORM | {f"--{k.replace('_', '-')}": keys for k, keys in _FREE_FORM.items()}
# Maps that describe the model or its tuning. Any other, as of a newer vLLM, is free-form.
_PLAIN = _keys("""
    hf_overrides override_generation_config model_class_overrides quantization_config
    speculative_config diffusion_config mm_processor_kwargs media_io_kwargs default_mm_loras
    pt_load_map_location inductor_compile_config inductor_passes static_forward_context
    limit_per_prompt targets model_options
""")


def free_form(key: str, annotation: Any) -> Mapping[str, Collection[str]]:
    """An argument that is a map or a group may hold any of the config's options, once built."""
    if maps_to_text(annotation):
        return _in_config() if key in _PLAIN else {key: (), **_in_config()}
    return _in_config() if any(_groups(annotation)) else {}


@functools.cache
def _in_config() -> Mapping[str, Collection[str]]:
    options: dict[str, Collection[str]] = {}
    groups: list[Any] = [VllmConfig]
    for group in groups:
        for field in dataclasses.fields(group):
            groups += [inner for inner in _groups(field.type) if inner not in groups]
            if maps_to_text(field.type) and field.name not in _PLAIN:
                options[field.name] = ()
    return {**options, **_FREE_FORM}


def _groups(annotation: Any) -> Iterator[Any]:
    if isinstance(annotation, type) and dataclasses.is_dataclass(annotation):
        yield annotation
    for argument in typing.get_args(annotation):
        yield from _groups(argument)
