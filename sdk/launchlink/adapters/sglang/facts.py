"""What SGLang's fields tell of it. This needs no SGLang."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from launchlink.adapters import Facts, Node, Transfer, named_in

_EQUAL = ("page_size", "disaggregation_decode_allocation_policy")
# Each reads draft KV that its prefill must have written.
_SHARED_DRAFTS = ("DFLASH", "DSPARK")


def role_in(disaggregation_mode: str | None) -> str:
    return disaggregation_mode if disaggregation_mode in ("prefill", "decode") else "aggregated"


def facts_in(fields: Mapping[str, Any], auto_dtype: str | None = None) -> Facts:
    """`auto_dtype` is what the cache's type "auto" is called in a handshake, if that is known."""
    named, role = named_in(fields), role_in(fields.get("disaggregation_mode"))
    nodes = fields.get("nnodes")
    rendezvous = fields.get("dist_init_addr") if nodes not in (None, 1) else None
    return replace(
        named,
        model=named.model or str(fields.get("model_path") or ""),
        role=role,
        node=Node(fields.get("node_rank", 0), nodes, rendezvous or ""),
        transfer=None if role == "aggregated" else _transfer(fields, auto_dtype),
    )


def _transfer(fields: Mapping[str, Any], auto_dtype: str | None) -> Transfer:
    """Only the terms that are fields. A scheduler knows them all."""
    terms = {key: fields[key] for key in _EQUAL if key in fields}
    algorithm, dtype = fields.get("speculative_algorithm"), fields.get("kv_cache_dtype")
    terms["speculative_algorithm"] = algorithm if algorithm in _SHARED_DRAFTS else None
    # SGLang compares the names, so "auto" is not "bfloat16". An FP8 checkpoint renames "auto".
    if name := auto_dtype if dtype == "auto" else dtype:
        terms["kv_cache_dtype"] = name
    return Transfer(str(fields.get("disaggregation_transfer_backend")), terms)
