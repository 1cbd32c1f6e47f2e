"""What each feature means in SGLang."""

from __future__ import annotations

import json
import sys
from collections.abc import Mapping
from importlib import metadata
from typing import Any

from launchlink.adapters import (
    Feature,
    ForwardPassMetrics,
    GpuMemoryService,
    KvEvents,
    Snapshot,
    Unsupported,
)
from launchlink.adapters.dynamo.switches import gms_v1
from launchlink.adapters.features import check_operators_events, event_endpoints, need


def expand(
    record: Any, feature: Feature, fields: Mapping[str, Any], apply: bool, folder: str
) -> dict[str, Any]:
    match feature:
        case Snapshot():
            return _memory_saver()
        case GpuMemoryService():
            return _gpu_memory_service(record, fields, apply)
        case ForwardPassMetrics(worker_id):
            named = {"forward_pass_metrics_worker_id": worker_id} if worker_id else {}
            return {"enable_forward_pass_metrics": True, **named}
        case KvEvents():
            return {"kv_events_config": _kv_events(feature, fields, folder)}
    raise Unsupported("the launchlink in this engine is too old to know it")


def _kv_events(feature: KvEvents, fields: Mapping[str, Any], folder: str) -> str:
    if given := fields["kv_events_config"]:
        from sglang.srt.disaggregation.kv_events import KVEventsConfig

        if (config := KVEventsConfig.from_cli(given)).publisher != "null":
            check_operators_events(feature, config.endpoint, config.replay_endpoint)
            return str(given)
    ranks = (fields["dp_size"] or 1) * (fields.get("attn_dp_size") or 1)
    return json.dumps({"publisher": "zmq", **event_endpoints(feature, ranks, folder)})


def _memory_saver() -> dict[str, Any]:
    need("torch_memory_saver")
    return {"enable_memory_saver": True}


def _gpu_memory_service(record: Any, fields: Mapping[str, Any], apply: bool) -> dict[str, Any]:
    need("gpu_memory_service")
    saver = _memory_saver()
    if gms_v1():
        _need_gms_plugin()
        return saver
    for backup in ("enable_weights_cpu_backup", "enable_draft_weights_cpu_backup"):
        if fields[backup]:
            raise Unsupported(f"it keeps the weights itself, so {backup} must be off")
    if not apply:  # `setup_gms` patches SGLang.
        return {**saver, "load_format": "gms"}
    try:
        from gpu_memory_service.integrations.sglang import setup_gms

        return {**saver, "load_format": setup_gms(record)}
    except Exception as error:
        raise Unsupported(f"setup_gms raised {type(error).__name__}: {error}") from error


def _need_gms_plugin() -> None:
    """V1 is a plugin of SGLang's too, and SGLang imports every plugin before it runs any."""
    plugins = metadata.entry_points(group="sglang.srt.plugins")
    its = [plugin for plugin in plugins if plugin.module.startswith("gpu_memory_service.")]
    if not its:
        raise Unsupported("the installed gpu_memory_service has no plugin for SGLang, as V1 needs")
    if not any(plugin.module in sys.modules for plugin in its):
        raise Unsupported(f"SGLang has not loaded its plugin; add {its[0].name} to SGLANG_PLUGINS")
