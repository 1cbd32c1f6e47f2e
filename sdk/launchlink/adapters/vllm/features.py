"""What each feature means in vLLM: the settings that Dynamo makes for it."""

from __future__ import annotations

import importlib.util
import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from vllm.platforms import current_platform

from launchlink.adapters import (
    Feature,
    FieldSpec,
    ForwardPassMetrics,
    GpuMemoryService,
    KvEvents,
    Snapshot,
    Unsupported,
)
from launchlink.adapters.dynamo.switches import METRICS_PORT, gms_v1
from launchlink.adapters.features import check_operators_events, event_endpoints, need
from launchlink.model.values import Opaque, show

SCHEDULER = "dynamo.vllm.instrumented_scheduler.InstrumentedScheduler"
_WORKER = "gpu_memory_service.integrations.vllm.worker.GMSWorker"
_WORKER_V1 = "gpu_memory_service.v1.integrations.vllm.worker.GMSV1Worker"
_SLEEP = "enable_sleep_mode"
_SLEEP_ROUTES = "vllm.entrypoints.serve.checkpoint"
_WORKER_ID = "DYN_FPM_WORKER_ID"


def expand(feature: Feature, fields: Mapping[str, Any], apply: bool, folder: str) -> dict[str, Any]:
    match feature:
        case Snapshot():
            return _sleep_mode()
        case GpuMemoryService():
            need("gpu_memory_service")
            if gms_v1():
                return _in_place_of("worker_cls", "auto", _WORKER_V1, fields) | _sleep_mode()
            return _in_place_of("worker_cls", "auto", _WORKER, fields) | {"load_format": "gms"}
        case ForwardPassMetrics(worker_id):
            need("dynamo")
            if not importlib.util.find_spec("dynamo.vllm"):
                raise Unsupported(
                    "its scheduler is in the package ai-dynamo, which is not installed"
                )
            scheduler = _in_place_of("scheduler_cls", None, SCHEDULER, fields)
            # Only whoever starts the engine can set a variable, so this one is their consent.
            if not os.environ.get(METRICS_PORT):
                raise Unsupported(
                    f"it opens a port on every interface; set {METRICS_PORT} for the engine, "
                    "as `launchlink run --fpm` and launch.env do"
                )
            # That scheduler takes the id from its environment, and from nowhere else.
            if worker_id and (held := os.environ.get(_WORKER_ID, worker_id)) != worker_id:
                raise Unsupported(f"{_WORKER_ID} is {held} already")
            if worker_id and apply:
                os.environ[_WORKER_ID] = worker_id
            return scheduler
        case KvEvents():
            return {"kv_events_config": _kv_events(feature, fields, folder)}
    raise Unsupported("the launchlink in this engine is too old to know it")


def of_server(schema: Mapping[str, FieldSpec]) -> Mapping[str, FieldSpec]:
    """For `vllm serve`. From 0.34, sleep mode adds routes that pause it and take no API key."""
    if not importlib.util.find_spec(_SLEEP_ROUTES):
        return schema
    exposes = "the /checkpoint routes, which the API key does not guard"
    return {**schema, _SLEEP: replace(schema[_SLEEP], exposes=exposes)}


def _kv_events(feature: KvEvents, fields: Mapping[str, Any], folder: str) -> Any:
    from vllm.config import KVEventsConfig

    given = fields["kv_events_config"]
    if given and (config := KVEventsConfig(**given)).enable_kv_cache_events:
        check_operators_events(feature, config.endpoint, config.replay_endpoint)
        return (
            config if vars(config).keys() == given.keys() else given
        )  # A program may pass a dict.
    endpoints = event_endpoints(feature, fields["data_parallel_size"], folder)
    return KVEventsConfig(enable_kv_cache_events=True, publisher="zmq", **endpoints)


def _sleep_mode() -> dict[str, Any]:
    if not current_platform.is_sleep_mode_available():
        raise Unsupported(
            f"vLLM has no sleep mode on this platform ({current_platform.device_type})"
        )
    return {_SLEEP: True}


def _in_place_of(key: str, unset: object, ours: str, fields: Mapping[str, Any]) -> dict[str, Any]:
    if fields[key] not in (unset, ours, Opaque(ours)):
        raise Unsupported(f"it would displace the operator's {key}, {show(fields[key])}")
    return {key: ours}
