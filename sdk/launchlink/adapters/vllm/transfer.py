"""What two vLLM engines must agree on to pass a KV cache, from NIXL's compatibility hash."""

from __future__ import annotations

from typing import Any
from unittest import mock

from launchlink.adapters import Transfer
from launchlink.adapters.vllm import connectors

# What any connector needs. The rest of the hash is NIXL's own caution, which can be switched off.
_LAYOUT = ("dtype", "num_kv_heads", "head_size", "num_hidden_layers", "cache_dtype")
_FIELDS = {"cache_dtype": "kv_cache_dtype", "attn_backend_name": "attention_backend"}


def transfer_of(config: Any, attention_backend: str | None) -> Transfer | None:
    """None if its connectors only offload."""
    if not (peer := connectors.peer_connector(vars(config.kv_transfer_config))):
        return None
    terms = _hashed(config, attention_backend, connectors.transfer_mode(peer))
    if not connectors.is_enforced(peer):
        terms = {key: terms[key] for key in (*_LAYOUT, "transfer_mode")}
    if not attention_backend:
        terms.pop("attn_backend_name", None)
    terms["dtype"] = terms["dtype"].removeprefix("torch.")
    named = {_FIELDS.get(key, key): value for key, value in terms.items()}
    return Transfer(connectors.name_of(peer), named)


def _hashed(config: Any, attention_backend: str | None, mode: str) -> dict[str, Any]:
    """The factors that go into the hash, so that a finding can name the one that differs."""
    from vllm.config import utils
    from vllm.distributed.kv_transfer.kv_connector.v1.nixl import metadata

    # Another thread may hash something else meanwhile, and must get its real answer.
    with mock.patch.object(utils, "hash_factors", wraps=utils.hash_factors) as spy:
        metadata.compute_nixl_compatibility_hash(config, attention_backend, mode)
    return next(dict(call.args[0]) for call in spy.call_args_list if "head_size" in call.args[0])
