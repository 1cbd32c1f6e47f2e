"""Writes declarations into vLLM's arguments, and reads back the config that it built."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import vllm

from launchlink.adapters import Decision, Facts, Feature, Input, Reading, Resolved, Variables
from launchlink.adapters.variables import OF_VLLM
from launchlink.adapters.vllm import effects
from launchlink.adapters.vllm.facts import facts_in, role_of
from launchlink.adapters.vllm.placement import node_of


class VllmAdapter:
    """For one EngineArgs.

    Its methods import what they need of vLLM, so that a name which has moved fails only them.
    """

    kind = "vllm"
    version: str = vllm.__version__

    def __init__(self, args: Any, serves_http: bool) -> None:
        self.arguments: dict[str, Any] = {}
        """The values that the declarations give to vLLM's arguments."""
        self.config: Any = None
        """vLLM's built config. The code that builds it sets this."""
        self.headless = False
        self.reading = Reading()
        self._args = args
        self._serves_http = serves_http
        self._keys: list[str] = []
        self._declared: Sequence[Decision] = ()

    def role(self) -> str:
        """vLLM's own word, since that on a MultiConnector differs between its versions."""
        transfer = self.config.kv_transfer_config
        return (
            role_of(transfer.is_kv_producer, transfer.is_kv_consumer) if transfer else "aggregated"
        )

    def read_input(self) -> Input:
        from vllm import envs

        from launchlink.adapters.vllm import features, fields

        schema = fields.schema_of(self._args)
        self._keys = list(schema)
        raw, explicit = fields.raw_of(self._args), fields.explicit_fields(self._args)
        variables = Variables(OF_VLLM, ("VLLM_",), envs.environment_variables, vllm.__path__[0])
        return Input(
            features.of_server(schema) if self._serves_http else schema,
            raw,
            explicit,
            respells=lambda *step: effects.respells(self.arguments, *step),
            variables=variables,
        )

    def expand(
        self, feature: Feature, fields: Mapping[str, Any], apply: bool, folder: str
    ) -> Mapping[str, Any]:
        from launchlink.adapters.vllm import features

        return features.expand(feature, fields, apply, folder)

    def write(self, decisions: Sequence[Decision], folder: str) -> None:
        from launchlink.adapters.vllm import fields

        written = [item for _, decided in decisions for item in decided.items()]
        self.arguments, self._declared = fields.as_arguments(self._args, written), decisions

    def building(self, args: Any) -> Mapping[str, Any]:
        """vLLM is about to build its config from these. Gives what to lay over them."""
        return self.arguments

    def read_resolved(self) -> Resolved:
        """vLLM keeps no list of decisions."""
        from launchlink.adapters.vllm import fields

        held = fields.built(self.config, fields.paths_of(self._keys), self.reading)
        node = self.reading.fact(
            "node", lambda: node_of(self.config.parallel_config, self.headless)
        )
        role = self.reading.fact("role", self.role) or ""

        def facts(values: Mapping[str, Any]) -> Facts:
            told = facts_in(values, self.version)
            return replace(told, role=role, node=node, notices=tuple(self.reading.notices))

        return Resolved(
            held,
            fields.second_names(self._declared),
            "create_engine_config",
            facts,
            effects.shadowed(held),
        )
