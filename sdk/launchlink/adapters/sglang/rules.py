"""What `check` and `diff` know of SGLang. They run where it is not installed."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import ClassVar

from launchlink.adapters.variables import PER_PROCESS
from launchlink.model.findings import Finding, disagreement
from launchlink.model.places import Transfer
from launchlink.model.values import Value
from launchlink.model.view import View
from launchlink.support.rules import PREFILL_DECODE, Rules

_EQUAL = ("page_size", "disaggregation_decode_allocation_policy")
_WIDTH = ("tp_size", "attn_dp_size")
# Each reads draft KV that its prefill must have written.
_SHARED_DRAFTS = ("DFLASH", "DSPARK")


def role_named(mode: str | None) -> str:
    """From the disaggregation mode."""
    return mode if mode in ("prefill", "decode") else "aggregated"


class SglangRules(Rules):
    per_process_fields = (
        r"node_rank|numa_node|base_gpu_id|gpu_id_step|host|port|dist_init_addr"
        r"|(mooncake|disaggregation)_ib_device|load_publish_endpoint"
        r"|forward_pass_metrics_(ipc_name|worker_id)|.*_port|\w*_ports|_\w*"
        rf"|\${PER_PROCESS}"
    )
    per_process_keys: ClassVar[Mapping[str, Sequence[str]]] = {
        "kv_events_config": ("endpoint", "replay_endpoint")
    }
    # A follower runs no front end, and each node keeps its own logs and downloads.
    per_node_fields = (
        r"served_model_name|tokenizer_path|download_dir|(admin_)?api_key|log_\w+|enable_metrics\w*"
    )
    node_rank_field = "node_rank"

    def model(self, view: View) -> str:
        return str(view.fields.get("served_model_name") or view.fields.get("model_path"))

    def role(self, view: View) -> str:
        if view.capacity:
            return view.capacity.role
        return role_named(view.fields.get("disaggregation_mode"))  # Not yet ready, or a plan.

    def rendezvous(self, view: View) -> Hashable | None:
        if view.fields.get("nnodes") in (None, 1):
            return None
        return str(view.fields.get("dist_init_addr"))

    def event_format(self, view: View) -> Value:
        option = self.shared_part(view, "kv_events_config") if "kv_events_config" in view else None
        return option.get("format", "default") if isinstance(option, dict) else "default"

    def is_per_process(self, view: View, path: str) -> bool:
        if path == "random_seed":  # Each process draws one, unless somebody chose it.
            return path not in view.explicit and all(r.field != path for r in view.receipts)
        return super().is_per_process(view, path)

    def transfer(self, view: View) -> Transfer | None:
        if self.role(view) == "aggregated":
            return None
        terms = {key: view[key] for key in _EQUAL if key in view}
        terms["speculative_algorithm"] = _shared_draft(view)
        if "kv_cache_dtype" in view:
            terms["kv_cache_dtype"] = _dtype_name(view)
        if view.kv and view.kv.dtype:
            terms["kv.dtype"] = view.kv.dtype
        return Transfer(str(view.fields.get("disaggregation_transfer_backend")), terms)

    def mismatches(self, prefills: Sequence[View], decodes: Sequence[View]) -> Iterator[Finding]:
        """The shapes that srt/disaggregation/common/conn.py refuses. They need not be equal."""
        # One of each shape stands for all, so that a large fleet gives each finding once.
        for prefill in _shapes(
            prefills, "pp_size", "attn_cp_size", "enable_kv_cache_sharding", *_WIDTH
        ):
            for decode in _shapes(decodes, "pp_size", "dcp_size", *_WIDTH):
                yield from _topology(prefill, decode)


def _topology(prefill: View, decode: View) -> Iterator[Finding]:
    pair = [prefill, decode]
    if decode.fields.get("pp_size", 1) > 1:
        why = "Decode's must be 1, or prefill's"
        yield from disagreement(
            PREFILL_DECODE, "pp_size", pair, lambda v: v.fields.get("pp_size", 1), why
        )
    if prefill.fields.get("enable_kv_cache_sharding") and prefill["attn_cp_size"] == 1:
        why = "They must be equal where prefill shards its KV cache"
        yield from disagreement(PREFILL_DECODE, "the attention TP size", pair, _attention_tp, why)
    if decode.fields.get("dcp_size", 1) > 1:
        for key, off in (("attn_cp_size", 1), ("enable_kv_cache_sharding", False)):
            if (value := prefill.fields.get(key, off)) != off:
                message = (
                    f"{key} is {value} on {prefill.name}, which decode context parallelism "
                    f"on {decode.name} does not support"
                )
                yield Finding(
                    PREFILL_DECODE, message, (prefill.name, decode.name), key, {prefill.name: value}
                )


def _attention_tp(view: View) -> int:
    return int(view["tp_size"] // view.fields.get("attn_dp_size", 1) // view["attn_cp_size"])


def _dtype_name(view: View) -> str:
    """SGLang compares the names, so "auto" is not "bfloat16". An FP8 checkpoint renames "auto"."""
    name: str = view["kv_cache_dtype"]
    fp8 = name == "auto" and view.kv and (view.kv.dtype or "").startswith("float8_e4m3")
    return "fp8_e4m3" if fp8 else name


def _shared_draft(view: View) -> str | None:
    algorithm = view.fields.get("speculative_algorithm")
    return algorithm if algorithm in _SHARED_DRAFTS else None


def _shapes(views: Sequence[View], *keys: str) -> list[View]:
    return list({tuple(view.fields.get(key) for key in keys): view for view in views}.values())
