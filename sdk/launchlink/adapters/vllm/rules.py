"""What `check` and `diff` know of vLLM. They run where it is not installed."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any, ClassVar

from launchlink.compare import Finding, Rules
from launchlink.model.view import View


def role_named(kv_role: str | None) -> str:
    """From the role of the KV connector."""
    return {"kv_producer": "prefill", "kv_consumer": "decode"}.get(kv_role or "", "aggregated")


class VllmRules(Rules):
    per_process_fields = (
        r"node_rank|master_addr|device_ids|numa_bind_(nodes|cpus)|num_gpu_blocks"
        r"|data_parallel_(address|rank|start_rank|size_local)|.*_port|\w*_ports|_\w*"
    )
    per_process_keys: ClassVar[Mapping[str, Sequence[str]]] = {
        "kv_events_config": ("endpoint", "replay_endpoint", "_frontend_endpoint"),
        "kv_transfer_config": ("engine_id", "kv_ip", "kv_port", "kv_rank"),
        "compilation_config": ("cache_dir", "local_cache_dir"),
    }
    # A follower runs no front end, and each node keeps its own logs and downloads.
    per_node_fields = r"served_model_name|tokenizer|download_dir|log_\w+"
    node_rank_field = "node_rank"

    def model(self, view: View) -> str:
        return str(view.fields.get("served_model_name"))

    def role(self, view: View) -> str:
        # It has no capacity until it is ready.
        return view.capacity.role if view.capacity else role_named(_transfer(view).get("kv_role"))

    def rendezvous(self, view: View) -> Hashable | None:
        if view.fields.get("nnodes") in (None, 1):
            return None
        return view.fields.get("master_addr"), view.fields.get("master_port")

    def mismatches(self, prefills: Sequence[View], decodes: Sequence[View]) -> Iterator[Finding]:
        """From NIXL's compatibility hash. Tensor-parallel sizes and block sizes may differ."""
        both = [*prefills, *decodes]
        yield from self.must_agree("version", both, lambda view: view.version)
        yield from self.must_agree("kv_connector", both, _connector)
        for key in ("dtype", "kv_cache_dtype"):
            yield from self.must_agree(key, both)
        nixl = [view for view in both if "Nixl" in str(_connector(view))]
        for key in ("model", "disable_hybrid_kv_cache_manager"):
            yield from self.must_agree(key, nixl)


def _transfer(view: View) -> Mapping[str, Any]:
    return view.fields.get("kv_transfer_config") or {}


def _connector(view: View) -> str | None:
    return _transfer(view).get("kv_connector")


RULES = VllmRules()
