"""The kit as an adapter, whose engine's rules are the steps of a pipeline."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from launchlink.engine import pipeline as steps
from launchlink.engine.pipeline import Pipeline
from launchlink.model.facts import Facts, named_in
from launchlink.model.features import Feature
from launchlink.runtime.adapter import Decision, Input, Resolved


class KitAdapter:
    def __init__(self, pipeline: Pipeline, given: Input) -> None:
        self.kind, self.version = pipeline.kind, pipeline.version
        self.values = dict(given.raw)
        self.facts = Facts()
        """What the engine has said of itself."""
        self._pipeline = pipeline
        self._given = given
        self._decisions: list[Decision] = []
        self.write(given.local, "")

    def read_input(self) -> Input:
        # A pipeline's own functions may have effects, so none is called unless it is declared.
        return self._given._replace(features=tuple(self._pipeline.features))

    def expand(
        self, feature: Feature, fields: Mapping[str, Any], apply: bool, folder: str
    ) -> Mapping[str, Any]:
        return steps.expand(self._pipeline, feature, fields)

    def write(self, decisions: Sequence[Decision], folder: str) -> None:
        for _, fields in decisions:
            self.values.update(fields)

    def run_steps(self) -> None:
        self._decisions = steps.run(self._pipeline.steps, self.values)

    def read_resolved(self) -> Resolved:
        return Resolved(decisions=self._decisions, facts_in=self._facts_in)

    def _facts_in(self, fields: Mapping[str, Any]) -> Facts:
        """Its fields only complete a `server` that the engine has stated."""
        named = named_in(fields)
        return named if self.facts.server else replace(named, server=None)
