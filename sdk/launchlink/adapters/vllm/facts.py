"""What vLLM's fields tell of it. This needs no vLLM."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from launchlink.adapters import Facts, Transfer, named_in
from launchlink.adapters.vllm.connectors import is_enforced, name_of, peer_connector


def role_of(produces: bool, consumes: bool) -> str:
    if produces == consumes:
        return "aggregated"
    return "prefill" if produces else "decode"


def facts_in(fields: Mapping[str, Any], version: str) -> Facts:
    """Of a transfer, only the terms that are fields. A core knows them all."""
    named = named_in(fields)
    if not (peer := peer_connector(fields.get("kv_transfer_config") or {})):
        return named
    terms = {key: fields[key] for key in ("dtype", "kv_cache_dtype")}
    if is_enforced(peer):
        terms |= {"vllm_version": version, "model": fields["model"]}
    return replace(named, transfer=Transfer(name_of(peer), terms))
