"""What differs from process to process in any healthy fleet."""

from __future__ import annotations

from launchlink.model.values import Untyped, Value
from launchlink.model.view import View

_PLACEMENT = {
    *("node_rank", "numa_node", "base_gpu_id", "gpu_id_step", "host", "port", "dist_init_addr"),
    *("mooncake_ib_device", "disaggregation_ib_device", "load_publish_endpoint"),
    *("forward_pass_metrics_ipc_name", "forward_pass_metrics_worker_id"),
    # vLLM's.
    *("master_addr", "device_ids", "numa_bind_nodes", "numa_bind_cpus", "num_gpu_blocks"),
    *("data_parallel_address", "data_parallel_rank", "data_parallel_start_rank"),
    "data_parallel_size_local",
}
_NOISY_KEYS = {
    "kv_events_config": ("endpoint", "replay_endpoint", "_frontend_endpoint"),
    "kv_transfer_config": ("engine_id", "kv_ip", "kv_port", "kv_rank"),
    "compilation_config": ("cache_dir", "local_cache_dir"),
}


def is_noise(key: str, views: list[View]) -> bool:
    if key == "random_seed":  # Unless somebody chose it.
        return not any(key in view.explicit or _declared(view, key) for view in views)
    option, _, inner = key.partition(".")
    if inner:
        return inner in _NOISY_KEYS.get(option, ()) or inner.endswith("_port")
    return key in _PLACEMENT or key.endswith(("_port", "_ports")) or key.startswith("_")


def essence(view: View, key: str) -> Value:
    """The value, less any part of it that is noise."""
    value: Value = view[key]
    option = Untyped(value).parsed if key in _NOISY_KEYS and isinstance(value, str) else value
    if key in _NOISY_KEYS and isinstance(option, dict):
        return {k: v for k, v in option.items() if k not in _NOISY_KEYS[key]}
    return value


def _declared(view: View, key: str) -> bool:
    return any(receipt.field == key for receipt in view.receipts)
