"""What an engine demands of its prefill and its decode.

SGLang's demands are in srt/disaggregation/common/conn.py, and vLLM's in its NIXL connector's
compatibility hash. Tensor-parallel sizes may differ in both, and block sizes in vLLM.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from launchlink.compare.findings import Finding, disagreement
from launchlink.model.kv import role_named
from launchlink.model.view import View

RULE = "prefill-decode"

_EQUAL = ("page_size", "disaggregation_transfer_backend", "disaggregation_decode_allocation_policy")
_WIDTH = ("tp_size", "attn_dp_size")
# Each reads draft KV that its prefill must have written.
_SHARED_DRAFTS = ("DFLASH", "DSPARK")


def role(view: View) -> str:
    if view.capacity:
        return view.capacity.role
    transfer = view.fields.get("kv_transfer_config") or {}  # Not yet ready, or a plan.
    return role_named(view.fields.get("disaggregation_mode") or transfer.get("kv_role"))


def mismatches(prefills: Sequence[View], decodes: Sequence[View]) -> Iterator[Finding]:
    both = [*prefills, *decodes]

    def equal(key: str, read: Callable[[View], Any], among: Sequence[View]) -> list[Finding]:
        if {role(view) for view in among} != {"prefill", "decode"}:
            return []
        why = "Prefill and decode must agree on it, or no KV cache can be transferred"
        return list(disagreement(RULE, key, among, read, why))

    if both and both[0].kind == "vllm":
        yield from equal("version", lambda view: view.version, both)
        yield from equal("kv_connector", lambda v: v["kv_transfer_config"]["kv_connector"], both)
        nixl = [v for v in both if "Nixl" in str(v["kv_transfer_config"]["kv_connector"])]
        for key in ("dtype", "kv_cache_dtype"):
            yield from equal(key, operator.itemgetter(key), both)
        for key in ("model", "disable_hybrid_kv_cache_manager"):
            yield from equal(key, operator.itemgetter(key), nixl)
        return
    for key in _EQUAL:
        yield from equal(key, operator.itemgetter(key), [v for v in both if key in v])
    named = equal("kv_cache_dtype", _dtype_name, [v for v in both if "kv_cache_dtype" in v])
    booted = [view for view in both if view.kv and view.kv.dtype]
    yield from named or equal("kv.dtype", lambda view: view.kv and view.kv.dtype, booted)
    yield from equal("speculative_algorithm", _shared_draft, both)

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
        yield from disagreement(RULE, "pp_size", pair, lambda v: v.fields.get("pp_size", 1), why)
    if prefill.fields.get("enable_kv_cache_sharding") and prefill["attn_cp_size"] == 1:
        why = "They must be equal where prefill shards its KV cache"
        yield from disagreement(RULE, "the attention TP size", pair, _attention_tp, why)
    if decode.fields.get("dcp_size", 1) > 1:
        for key, off in (("attn_cp_size", 1), ("enable_kv_cache_sharding", False)):
            if (value := prefill.fields.get(key, off)) != off:
                message = (
                    f"{key} is {value} on {prefill.name}, which decode context parallelism "
                    f"on {decode.name} does not support"
                )
                yield Finding(
                    RULE, message, (prefill.name, decode.name), key, {prefill.name: value}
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
