"""What `check` and `diff` know of vLLM. They run where it is not installed."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import ClassVar

from launchlink.adapters.variables import PER_PROCESS
from launchlink.adapters.vllm.connectors import is_enforced, name_of, peer_connector, role_of
from launchlink.model.places import Transfer
from launchlink.model.view import View
from launchlink.support.rules import Rules


class VllmRules(Rules):
    per_process_fields = (
        r"node_rank|master_addr|device_ids|numa_bind_(nodes|cpus)|num_gpu_blocks"
        r"|data_parallel_(address|rank|start_rank|size_local)|.*_port|\w*_ports|_\w*"
        rf"|\${PER_PROCESS}"
    )
    per_process_keys: ClassVar[Mapping[str, Sequence[str]]] = {
        "kv_events_config": ("endpoint", "replay_endpoint", "_frontend_endpoint"),
        "kv_transfer_config": ("engine_id", "kv_ip", "kv_port", "kv_rank"),
        "compilation_config": ("cache_dir", "local_cache_dir"),
    }
    # A follower runs no front end, and each node keeps its own logs and downloads.
    per_node_fields = (
        r"served_model_name|tokenizer|download_dir|log_\w+|enable_log_requests|disable_log_stats"
        # Only a node that has an engine core learns what that settles.
        r"|weight_version|effective_attention_block_size|(mamba_)?block_size|page_size"
        r"|data_parallel_(hybrid|external)_lb"
    )
    node_rank_field = "node_rank"

    def model(self, view: View) -> str:
        return str(view.fields.get("served_model_name"))

    def role(self, view: View) -> str:
        if view.capacity:  # It has none until it is ready.
            return view.capacity.role
        return role_of(view.fields.get("kv_transfer_config") or {})

    def rendezvous(self, view: View) -> Hashable | None:
        if view.fields.get("nnodes") in (None, 1):
            return None
        return view.fields.get("master_addr"), view.fields.get("master_port")

    def transfer(self, view: View) -> Transfer | None:
        if not (peer := peer_connector(view.fields.get("kv_transfer_config") or {})):
            return None
        terms = {key: view[key] for key in ("dtype", "kv_cache_dtype")}
        if is_enforced(peer):
            terms |= {"vllm_version": view.version, "model": view["model"]}
        return Transfer(name_of(peer), terms)
