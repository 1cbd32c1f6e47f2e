"""Writes declarations into vLLM's arguments, and reads back the config that it built."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import vllm

from launchlink.adapters.variables import OF_VLLM
from launchlink.adapters.vllm import effects
from launchlink.adapters.vllm.placement import node_of
from launchlink.model.features import Feature
from launchlink.runtime.adapter import Decision, Input, Resolved
from launchlink.runtime.variables import Variables
from launchlink.runtime.workers.reading import Reading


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

    @property
    def role(self) -> str:
        """The engine's role. It is empty where only the KV connector can tell."""
        return ""

    def read_input(self) -> Input:
        from vllm import envs

        from launchlink.adapters.vllm import fields

        schema = fields.schema_of(self._args)
        self._keys = list(schema)
        raw, explicit = fields.raw_of(self._args), fields.explicit_fields(self._args)
        variables = Variables(OF_VLLM, ("VLLM_",), envs.environment_variables, vllm.__path__[0])
        return Input(
            schema,
            raw,
            explicit,
            respells=lambda *step: effects.respells(self.arguments, *step),
            variables=variables,
        )

    def expand(
        self, feature: Feature, fields: Mapping[str, Any], apply: bool, folder: str
    ) -> Mapping[str, Any]:
        from launchlink.adapters.vllm import features

        expanded = features.expand(feature, fields, apply, folder)
        if self._serves_http:
            features.check_for_server(feature, expanded, fields)
        return expanded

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
        return Resolved(
            held,
            fields.second_names(self._declared),
            "create_engine_config",
            self.reading.fact("node", lambda: node_of(self.config.parallel_config, self.headless)),
            effects.shadowed(held),
        )
