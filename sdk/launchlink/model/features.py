"""Intents that each engine turns into fields of its own."""

from typing import ClassVar

from launchlink.model.errors import InvalidInput
from launchlink.model.frozen import dataclass
from launchlink.model.names import MAX_WORD


@dataclass(frozen=True)
class Feature:
    """Stands by itself only for a feature that is newer than this release."""

    kind: ClassVar[str] = "unknown_feature"
    exposes: ClassVar[str] = ""
    """What it makes readable, if the engine's operator must therefore allow it."""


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

    def __post_init__(self) -> None:
        text = self.worker_id
        if not isinstance(text, str) or len(text) > MAX_WORD or not text.isprintable():
            raise InvalidInput(f"worker_id must be text of at most {MAX_WORD} printable characters")


@dataclass(frozen=True)
class KvEvents(Feature):
    """The engine publishes KV events with replay, at the endpoints in `view.kv.sources`.

    With no port, they are Unix sockets that only the engine's user can open. Else they are on every
    interface, at two ports for each rank, counted from this one.
    """

    kind = "kv_events"
    exposes = "the tokens of prompts"

    port: int | None = None

    def __post_init__(self) -> None:
        if self.port is not None and not (type(self.port) is int and 1 <= self.port <= 65534):
            raise InvalidInput(f"port must be an integer from 1 to 65534, not {self.port!r}")


FEATURES = {f.kind: f for f in (Snapshot, GpuMemoryService, ForwardPassMetrics, KvEvents)}
