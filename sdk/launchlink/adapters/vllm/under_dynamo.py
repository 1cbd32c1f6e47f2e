"""What differs when Dynamo's worker builds the engine.

Dynamo reads vLLM's arguments, and writes some, long before it has vLLM build its config. So the
boot begins once they are parsed, and the declarations stay in them.
"""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from launchlink.adapters import (
    Decision,
    Feature,
    ForwardPassMetrics,
    Input,
    Resolved,
    Snapshot,
    Unsupported,
)
from launchlink.adapters.dynamo.switches import (
    METRICS_PORT,
    METRICS_REMEDY,
    SNAPSHOT_REMEDY,
    takes_snapshot,
)
from launchlink.adapters.vllm import features, fields
from launchlink.adapters.vllm.adapter import VllmAdapter
from launchlink.model.values import same, to_value

_EARLY_READS = ("model", "served_model_name")
_WITHOUT_RELAY = ("realtime", "embedding_worker", "classify_worker")


class DynamoAdapter(VllmAdapter):
    def __init__(self, dynamo: Any, args: Any) -> None:
        super().__init__(args, serves_http=False)
        self._dynamo = dynamo
        self._before_dynamo: Mapping[str, Any] = {}
        self._by_dynamo: dict[str, Any] = {}

    def role(self) -> str:
        """Dynamo's recipes give both sides a connector of the role kv_both."""
        mode = str(self._dynamo.disaggregation_mode.value)
        return mode if mode in ("prefill", "decode") else "aggregated"

    def read_input(self) -> Input:
        given = super().read_input()
        self._before_dynamo = self._held(self._args)
        early = [*_EARLY_READS]
        if self._dynamo.realtime or self._dynamo.classify_worker:  # These refuse LoRAs.
            early.append("enable_lora")
        pinned = {
            key: replace(
                given.schema[key],
                pinned="Dynamo has acted on it already; "
                f"pass --{key.replace('_', '-')} to the worker instead",
            )
            for key in early
        }
        return given._replace(schema={**given.schema, **pinned})

    def expand(
        self, feature: Feature, fields: Mapping[str, Any], apply: bool, folder: str
    ) -> Mapping[str, Any]:
        match feature:
            case Snapshot() if not takes_snapshot():
                raise Unsupported(SNAPSHOT_REMEDY)
            case ForwardPassMetrics(worker_id) if worker_id:
                raise Unsupported("Dynamo gives the metrics its own worker id; declare none")
            case ForwardPassMetrics() if any(getattr(self._dynamo, k) for k in _WITHOUT_RELAY):
                raise Unsupported("Dynamo would not relay them: this kind of worker has no relay")
            case ForwardPassMetrics() if not os.environ.get(METRICS_PORT):
                raise Unsupported(f"Dynamo would not relay them: {METRICS_REMEDY}")
        return super().expand(feature, fields, apply, folder)

    def write(self, decisions: Sequence[Decision], folder: str) -> None:
        super().write(decisions, folder)
        vars(self._args).update(self.arguments)
        self._before_dynamo = self._held(self._args)
        if self.arguments.get("scheduler_cls") == features.SCHEDULER and os.environ.get(
            METRICS_PORT
        ):
            self._args.scheduler_cls = None  # Dynamo sets it, and warns if it is set already.

    def building(self, args: Any) -> Mapping[str, Any]:
        before, now = self._before_dynamo, self._held(args)
        self._by_dynamo = {key: value for key, value in now.items() if not same(value, before[key])}
        return {}

    def read_resolved(self) -> Resolved:
        resolved = super().read_resolved()
        return resolved._replace(decisions=[*resolved.decisions, ("dynamo", self._by_dynamo)])

    def _held(self, args: Any) -> dict[str, Any]:
        return {key: to_value(value) for key, value in fields.raw_of(args).items()}
