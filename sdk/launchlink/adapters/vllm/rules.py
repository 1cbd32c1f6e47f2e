"""What `check` and `diff` know of vLLM. They run where it is not installed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import ClassVar

from launchlink.adapters import Facts, Node, Rules, View
from launchlink.adapters.variables import PER_PROCESS
from launchlink.adapters.vllm.facts import facts_in, role_of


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

    def facts_of_older(self, view: View) -> Facts:
        fields = view.fields
        # What a MultiConnector's role comes to depends on vLLM's version, so it counts as both.
        option = fields.get("kv_transfer_config") or {}
        kv_role = None if option.get("kv_connector") == "MultiConnector" else option.get("kv_role")
        nodes, rendezvous = fields.get("nnodes", 1), ""
        if nodes > 1:
            rendezvous = f"{fields['master_addr']}:{fields['master_port']}"
        return replace(
            facts_in(fields, view.version),
            role=role_of(kv_role == "kv_producer", kv_role == "kv_consumer"),
            node=Node(fields.get("node_rank", 0), nodes, rendezvous),
        )
