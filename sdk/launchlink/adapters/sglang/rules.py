"""What `check` and `diff` know of SGLang. They run where it is not installed."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import ClassVar

from launchlink.adapters import Facts, Finding, Rules, View
from launchlink.adapters.sglang.facts import facts_in
from launchlink.adapters.variables import PER_PROCESS
from launchlink.model.findings import disagreement
from launchlink.model.values import Value
from launchlink.support.rules import PREFILL_DECODE

_WIDTH = ("tp_size", "attn_dp_size")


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

    def event_format(self, view: View) -> Value:
        option = self.shared_part(view, "kv_events_config") if "kv_events_config" in view else None
        return option.get("format", "default") if isinstance(option, dict) else "default"

    def is_per_process(self, view: View, path: str) -> bool:
        if path == "random_seed":  # Each process draws one, unless somebody chose it.
            return path not in view.explicit and all(r.field != path for r in view.receipts)
        return super().is_per_process(view, path)

    def facts_of_older(self, view: View) -> Facts:
        dtype = (view.kv and view.kv.dtype) or ""
        facts = facts_in(view.fields, "fp8_e4m3" if dtype.startswith("float8_e4m3") else "auto")
        if not (facts.transfer and dtype):
            return facts
        terms = {**facts.transfer.terms, "kv.dtype": dtype}
        return replace(facts, transfer=replace(facts.transfer, terms=terms))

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


def _shapes(views: Sequence[View], *keys: str) -> list[View]:
    return list({tuple(view.fields.get(key) for key in keys): view for view in views}.values())
