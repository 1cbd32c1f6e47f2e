"""The kit's engine: one record, resolved once, then published."""

from __future__ import annotations

import os
import socket
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any

from typing_extensions import Self

from launchlink.engine import pipeline as steps
from launchlink.engine.adapter import KitAdapter
from launchlink.engine.config import Config
from launchlink.engine.pipeline import Pipeline
from launchlink.engine.record import changed_fields, schema_of
from launchlink.model.errors import WrongPhase
from launchlink.model.facts import Facts, filled
from launchlink.model.kv import Capacity, KvDescription, MetricsSource
from launchlink.model.names import check_word
from launchlink.model.phases import Phase
from launchlink.model.places import Node, Server, Transfer
from launchlink.model.resolution import Receipt
from launchlink.runtime.adapter import Decision, Input
from launchlink.runtime.driver import Driver
from launchlink.runtime.errors import failure_in
from launchlink.runtime.settings import Settings
from launchlink.runtime.workers.messages import Description

# By identity. Holding each record keeps its id from being used again.
_failed: dict[int, object] = {}


class Engine:
    """The life of an engine's configuration. Leaving `with` reports how the engine ended.

    With LAUNCHLINK_ENGINE unset it resolves all the same, and opens nothing. `passed` names the
    flags that the operator gave; those that differ from their defaults count without it.
    """

    def __init__(
        self,
        pipeline: Pipeline,
        record: Any,
        *,
        passed: Collection[str] = (),
        environment: Mapping[str, str] = os.environ,
    ) -> None:
        self._pipeline = pipeline
        self._record = record
        self._schema = schema_of(record)
        self._explicit = {*passed, *changed_fields(record)}
        self._environment = environment
        self._local: list[Decision] = []
        self._driver: Driver | None = None
        self._config: Config | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self.end(failure_in(error))

    def declare(self, source: str, /, **fields: Any) -> None:
        """For a launcher inside this process. It comes first, and gets receipts."""
        if self._driver:
            raise WrongPhase(
                f"{source} declared after resolution, which would skip every rule: "
                "use config.override(source, ...)"
            )
        steps.check_known(check_word("source", source), fields, self._schema)
        self._local.append((source, fields))

    def publish(self) -> Config:
        """Attaches, resolves and publishes, once. Raises BootRefused, or a step's error."""
        if self._config:
            return self._config
        if id(self._record) in _failed:
            raise WrongPhase(
                "resolution has failed on this record, and is not retried: make a new one"
            )
        raw = {key: getattr(self._record, key) for key in self._schema}
        adapter = KitAdapter(self._pipeline, Input(self._schema, raw, self._explicit, self._local))
        self._adapter = adapter
        driver = self._driver = Driver(adapter, Settings.read(self._environment))
        _failed[id(self._record)] = self._record
        with driver.guard():
            driver.declare()
            adapter.run_steps()
            driver.resolved()
            namespaces = {key: spec.namespace for key, spec in self._schema.items()}
            self._config = Config(driver, adapter.values, namespaces, self._pipeline.derived)
        del _failed[id(self._record)]
        return self._config

    @property
    def receipts(self) -> tuple[Receipt, ...]:
        return self._driver.boot.state.receipts if self._driver else ()

    def ready(
        self,
        kv: KvDescription | None = None,
        *,
        metrics: Iterable[MetricsSource] | None = None,
        capacity: Capacity | None = None,
        server: Server | None = None,
        node: Node | None = None,
        transfer: Transfer | None = None,
    ) -> None:
        """It takes requests, and its numbers are final. What is not given stays as it was."""
        driver = self._published()
        before = self._adapter.facts
        sources = before.metrics if metrics is None else tuple(metrics)
        given: list[tuple[object, type]]
        given = [(kv, KvDescription), (capacity, Capacity), (server, Server)]
        given += [(node, Node), (transfer, Transfer)]
        for fact, kind in (*given, *((source, MetricsSource) for source in sources)):
            if fact is not None and not isinstance(fact, kind):
                raise TypeError(f"expected a {kind.__name__}, not a {type(fact).__name__}")
        model = server.models[0] if server and server.models else ""
        stated = Facts(
            model=model, kv=kv, capacity=capacity, server=server, node=node, transfer=transfer
        )
        self._adapter.facts = replace(filled(stated, before), metrics=sources)
        driver.hear(Description(0, self._adapter.facts))
        driver.enter(Phase.READY, socket.gethostname)

    def standby(self) -> None:
        """It is up, and takes no requests. Raises WrongPhase unless it has published."""
        self._published().enter(Phase.STANDBY)

    def detach(self) -> None:
        """Before a checkpoint. On return this process has no socket or thread of gRPC's."""
        self._published().detach()
        self._adapter.facts = replace(self._adapter.facts, kv=None, metrics=(), capacity=None)

    def restored(self) -> None:
        """After a restore, once the environment is refreshed. `ready` then gives the new `kv`."""
        self._published().restored(self._environment)

    def flush(self, timeout: float = 10.0) -> bool:
        """Reports go out in the background. Waits for the latest; whether it arrived."""
        return self._published().flush(timeout)

    def end(self, failure: str = "") -> None:
        """Stopped or, given a reason, failed."""
        if self._driver:
            self._driver.end(failure)

    def _published(self) -> Driver:
        if not (self._driver and self._config):
            raise WrongPhase("the configuration is not published yet")
        return self._driver
