"""What differs from process to process in any healthy fleet."""

from __future__ import annotations

from launchlink.model.values import Untyped, Value
from launchlink.model.view import View

_PLACEMENT = {
    *("node_rank", "numa_node", "base_gpu_id", "gpu_id_step", "host", "port", "dist_init_addr"),
    *("mooncake_ib_device", "disaggregation_ib_device", "load_publish_endpoint"),
    *("forward_pass_metrics_ipc_name", "forward_pass_metrics_worker_id"),
}


def is_noise(key: str, views: list[View]) -> bool:
    if key == "random_seed":  # Unless somebody chose it.
        return not any(view.explicit.get(key) or _declared(view, key) for view in views)
    return key in _PLACEMENT or key.endswith(("_port", "_ports")) or key.startswith("_")


def essence(view: View, key: str) -> Value:
    """The value, less any part of it that is noise."""
    value: Value = view[key]
    if key == "kv_events_config" and isinstance(value, str):
        option = Untyped(value).parsed
        if isinstance(option, dict):
            return {k: v for k, v in option.items() if k not in ("endpoint", "replay_endpoint")}
    return value


def _declared(view: View, key: str) -> bool:
    return any(receipt.field == key for receipt in view.receipts)
