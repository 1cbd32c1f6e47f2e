"""An engine that does as it is told."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

from typing_extensions import Self

from launchlink.engine import Engine, Pipeline, setting
from launchlink.model.errors import Unreachable
from launchlink.model.features import ForwardPassMetrics, GpuMemoryService, KvEvents, Snapshot
from launchlink.model.kv import KvDescription
from launchlink.model.places import Server

_FEATURE_FIELDS = {
    Snapshot: "enable_memory_saver",
    GpuMemoryService: "enable_gpu_memory_service",
    ForwardPassMetrics: "enable_forward_pass_metrics",
    KvEvents: "kv_events_config",
}


class ScriptedEngine:
    """An engine on the real kit. Each method returns once the service has heard of it.

    `env` is what a launcher would put in its environment. `flags` are the operator's. It has those
    fields, the ones in `defaults`, `page_size`, and one switch for each feature; all of them can
    be declared.
    """

    def __init__(
        self,
        env: Mapping[str, str],
        *,
        flags: Mapping[str, Any] | None = None,
        defaults: Mapping[str, Any] | None = None,
    ) -> None:
        flags = flags or {}
        self._address = env.get("LAUNCHLINK_ADDRESS", "")
        self._rules: Mapping[str, Any] = {}
        switches = dict.fromkeys(_FEATURE_FIELDS.values(), False)
        known = {"page_size": None, **switches, **dict.fromkeys(flags), **(defaults or {})}
        fields = [
            (key, _type_of(key, default), setting(default, "fields", remote=True))
            for key, default in known.items()
        ]
        record = dataclasses.make_dataclass("Record", fields, frozen=True)(**flags)

        def rule(_: object) -> Mapping[str, Any]:
            return self._rules

        def default_page_size(draft: Any) -> Mapping[str, Any]:
            return {"page_size": 1} if draft.page_size is None else {}

        pipeline = Pipeline(
            "scripted",
            "1",
            [rule, default_page_size],
            dict.fromkeys(
                _FEATURE_FIELDS, lambda feature, _: {_FEATURE_FIELDS[type(feature)]: True}
            ),
        )
        self._engine = Engine(pipeline, record, passed=flags, environment=env)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def resolve(self, **decided: Any) -> None:
        """Attaches and resolves, with a rule named `rule` that decides these fields."""
        self._rules = decided
        self._engine.publish()
        self._flush()

    def ready(self, kv: KvDescription | None = None, *, server: Server | None = None) -> None:
        """Resolves if it has not. Without `kv`, it has 1,024 pages and no event socket."""
        size = self._engine.publish().fields.page_size
        self._engine.ready(kv or KvDescription(size, size, 1024, "bfloat16"), server=server)
        self._flush()

    def standby(self) -> None:
        """Takes no requests until `ready` is called again."""
        self._engine.standby()
        self._flush()

    def override(self, source: str, /, **fields: Any) -> None:
        """Changes fields at run time."""
        self._engine.publish().override(source, **fields)
        self._flush()

    def fail(self, reason: str) -> None:
        """Ends as failed, with this reason."""
        self._engine.publish()
        self._engine.end(reason)

    def stop(self) -> None:
        """Ends as stopped. Safe to repeat."""
        self._engine.end()

    def _flush(self) -> None:
        if not self._engine.flush(60):
            raise Unreachable(self._address, "it did not take the engine's report")


def _type_of(key: str, default: object) -> Any:
    return int | None if key == "page_size" else Any if default is None else type(default)
