"""What differs when Dynamo's worker builds the engine.

Dynamo parses the flags, and acts on some of them, before SGLang loads any plugin. A declaration
must not be reported as `applied` if SGLang has it but Dynamo ignores it.
"""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml
from sglang.srt.arg_groups.overrides import resolution_result

from launchlink.adapters import (
    Feature,
    FieldSpec,
    ForwardPassMetrics,
    GpuMemoryService,
    KvEvents,
    Snapshot,
    Unsupported,
)
from launchlink.adapters.dynamo.switches import (
    METRICS_REMEDY,
    SNAPSHOT_REMEDY,
    gms_v1,
    takes_snapshot,
)
from launchlink.adapters.sglang import event_relay, features
from launchlink.adapters.sglang.fields import flagged

# Fields that Dynamo has acted on by the time that a declaration arrives, each with the remedy.
EARLY_READS = {
    **{
        key: f"pass --{key.replace('_', '-')} to the worker instead"
        for key in """
            crash_dump_folder disaggregation_bootstrap_port disaggregation_mode dllm_algorithm
            elastic_ep_backend enable_lora enable_multimodal encoder_only is_embedding
            kv_events_config load_format model_path node_rank served_model_name
            tokenizer_worker_num tool_call_parser
        """.split()  # noqa: SIM905
    },
    "enable_forward_pass_metrics": METRICS_REMEDY,
    "incremental_streaming_output": "it needs this on",
    "schedule_low_priority_values_first": "it needs this off",
}
# Fields that Dynamo reads off the raw record later on.
RAW_READS = frozenset({"dist_init_addr", "enable_metrics", "hicache_storage_backend", "nnodes"})


def explicit_fields(record: Any) -> set[str]:
    """The fields that the worker's flags or their file name. Any other change is Dynamo's own."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--config")
    parser.add_argument("--disagg-config", default=os.environ.get("DYN_SGL_DISAGG_CONFIG"))
    parser.add_argument("--disagg-config-key", default=os.environ.get("DYN_SGL_DISAGG_CONFIG_KEY"))
    files, flags = parser.parse_known_args()
    keys: Iterable[str] = ()
    if files.disagg_config and files.disagg_config_key:  # It takes the place of --config.
        keys = yaml.safe_load(Path(files.disagg_config).read_bytes())[files.disagg_config_key]
    elif files.config:
        keys = yaml.safe_load(Path(files.config).read_bytes()) or ()
    return flagged(type(record), " ".join([*flags, *(f"--{key}" for key in keys)]))


def pin(schema: Mapping[str, FieldSpec]) -> dict[str, FieldSpec]:
    remedies = dict(EARLY_READS)
    if gms_v1():
        remedies["enable_memory_saver"] = "DYN_GMS_USE_V1 needs it on"
    if "--rerank-worker" in sys.argv:
        remedies |= dict.fromkeys(
            ["disable_radix_cache", "chunked_prefill_size"], "reranking sets it"
        )
    pinned = {
        key: replace(schema[key], pinned=f"Dynamo reads it before any plugin loads; {remedy}")
        for key, remedy in remedies.items()
        if key in schema
    }
    return {**schema, **pinned}


def expand(
    record: Any, feature: Feature, fields: Mapping[str, Any], apply: bool, folder: str
) -> dict[str, Any]:
    """A feature's fields, if Dynamo does its own part of the feature."""
    sources = {source for source, _ in getattr(record, "_resolved_overrides", ())}
    match feature:
        case Snapshot() if not takes_snapshot():
            raise Unsupported(SNAPSHOT_REMEDY)
        case ForwardPassMetrics() if takes_snapshot():
            raise Unsupported(
                "dynamo.snapshot turns metrics off, since Dynamo cannot relay them from a "
                "snapshot; drop one of the two"
            )
        case ForwardPassMetrics() if "dynamo.forward_pass_metrics" not in sources:
            unrelayed = record.enable_forward_pass_metrics
            why = "this kind of worker has no relay" if unrelayed else METRICS_REMEDY
            raise Unsupported(f"Dynamo would not relay the metrics: {why}")
        case KvEvents() if not record.kv_events_config:
            event_relay.prepare(fields, apply)
        case GpuMemoryService() if record.load_format == "gms":  # Dynamo has called setup_gms.
            loader = resolution_result(record, "load_format")
            return {"enable_memory_saver": True, "load_format": loader}
        case GpuMemoryService() if takes_snapshot() and not gms_v1():
            raise Unsupported(
                "Dynamo has planned its snapshot without it; pass --load-format gms to the worker"
            )
    return features.expand(record, feature, fields, apply, folder)
