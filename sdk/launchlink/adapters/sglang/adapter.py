"""Applies declarations before SGLang's own rules run, and reads back what those decided."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import sglang

from launchlink.adapters import Decision, Feature, Input, Resolved, Variables
from launchlink.adapters.dynamo.switches import is_worker
from launchlink.adapters.sglang import effects
from launchlink.adapters.sglang.facts import facts_in
from launchlink.adapters.sglang.raw_reads import raw_reads_of
from launchlink.adapters.variables import OF_SGLANG
from launchlink.model.errors import LaunchlinkError


class SglangAdapter:
    """For one ServerArgs, which SGLang calls the record.

    Its methods import what they need of SGLang, so that a name which has moved fails only them.
    """

    kind = "sglang"
    version: str = sglang.__version__

    def __init__(self, record: Any) -> None:
        self.record = record
        self._keys: list[str] = []
        self._too_late = bool(vars(record).get("_resolution_finished"))
        self._own_from = 0  # Where SGLang's own entries begin.

    def read_input(self) -> Input:
        from sglang.srt.environ import envs

        from launchlink.adapters.sglang import fields, under_dynamo

        record, dynamo = self.record, is_worker(self.kind)
        schema = fields.schema_of(type(record))
        local = [] if self._too_late else _entries(record)
        self._keys, self._own_from = list(schema), len(local)
        # The host's variable is often set, and would otherwise be searched for in SGLang's code.
        listed = _with_old_names([*dir(envs), "SGLANG_HOST_IP"])
        return Input(
            under_dynamo.pin(schema) if dynamo else schema,
            {key: getattr(record, key) for key in schema},
            (under_dynamo if dynamo else fields).explicit_fields(record),
            local,
            effects.respells,
            Variables(OF_SGLANG, ("SGLANG_", "SGL_"), listed, sglang.__path__[0]),
        )

    def expand(
        self, feature: Feature, fields: Mapping[str, Any], apply: bool, folder: str
    ) -> Mapping[str, Any]:
        from launchlink.adapters.sglang import features, under_dynamo

        rules = under_dynamo if is_worker(self.kind) else features
        expanded: Mapping[str, Any] = rules.expand(self.record, feature, fields, apply, folder)
        return expanded

    def write(self, decisions: Sequence[Decision], folder: str) -> None:
        from sglang.srt.arg_groups.overrides import declare_resolution, resolution_result

        from launchlink.adapters.sglang import under_dynamo

        if self._too_late:
            raise LaunchlinkError(
                "this ServerArgs was resolved before the plugin loaded, or for an earlier engine. "
                "Build a new one, and call sglang.srt.plugins.load_plugins() before you resolve it"
            )
        record, read_raw = self.record, raw_reads_of(self.version, self._keys)
        read_raw |= under_dynamo.RAW_READS if is_worker(self.kind) else frozenset()
        written: set[str] = set()
        for source, values in decisions:
            declare_resolution(record, source, **values)
            written |= values.keys()
            for key, value in values.items():
                # Some rules that rewrite a choice look for it only in the raw record.
                if key in read_raw or effects.rewritten(key, value):
                    setattr(record, key, value)
        self._own_from = len(_entries(record))
        if "radix_eviction_policy" in written:  # Otherwise some models choose their own value.
            declare_resolution(record, "launchlink", _radix_eviction_policy_explicitly_set=True)
        ipc_name = resolution_result(record, "forward_pass_metrics_ipc_name")
        if "enable_forward_pass_metrics" in written and not ipc_name and folder:
            # Otherwise each scheduler would invent a name of its own.
            ipc_name = f"ipc://{folder}/metrics"
            declare_resolution(record, "launchlink", forward_pass_metrics_ipc_name=ipc_name)

    def read_resolved(self) -> Resolved:
        """SGLang keeps no entry for its built-in fallbacks."""
        from sglang.srt.arg_groups.overrides import resolution_result

        values = {key: resolution_result(self.record, key) for key in self._keys}
        return Resolved(
            values,
            _entries(self.record)[self._own_from :],
            "default",
            facts_in,
            effects.folded(values.__getitem__, self.record),
        )


def _entries(record: Any) -> list[Decision]:
    return list(getattr(record, "_resolved_overrides", None) or ())


def _with_old_names(variables: Sequence[str]) -> set[str]:
    """SGLang renames each SGL_NAME to SGLANG_NAME as it is imported."""
    return {*variables, *(name.replace("SGLANG_", "SGL_", 1) for name in variables)}
