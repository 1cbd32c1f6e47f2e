"""Intents that each engine turns into fields of its own."""

from dataclasses import dataclass
from typing import ClassVar


@dataclass(frozen=True)
class Feature:
    """Stands by itself only for a feature that is newer than this release."""

    kind: ClassVar[str] = "unknown_feature"


@dataclass(frozen=True)
class Snapshot(Feature):
    """The engine can release and regain its GPU memory, so that it can be checkpointed."""

    kind = "snapshot"


@dataclass(frozen=True)
class GpuMemoryService(Feature):
    """The engine loads its weights through the GPU memory service."""

    kind = "gpu_memory_service"


@dataclass(frozen=True)
class ForwardPassMetrics(Feature):
    """The engine publishes metrics for each forward pass, at the endpoints in `view.metrics`."""

    kind = "forward_pass_metrics"
    worker_id: str = ""


FEATURES = {feature.kind: feature for feature in (Snapshot, GpuMemoryService, ForwardPassMetrics)}
