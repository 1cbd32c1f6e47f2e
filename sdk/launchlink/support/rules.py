"""What `check` and `diff` ask of an adapter about its engine."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import ClassVar

from launchlink.model.facts import Facts
from launchlink.model.findings import Finding
from launchlink.model.values import Untyped, Value
from launchlink.model.view import View

PREFILL_DECODE = "prefill-decode"


class Rules:
    """The defaults read no field, so they are true of any engine."""

    per_process_fields: ClassVar[str] = ""
    """A regular expression for what differs in any healthy fleet. A map's key is `field.key`,
    and a variable `$NAME`."""
    per_process_keys: ClassVar[Mapping[str, Sequence[str]]] = {}
    """Such keys, by the field that holds them in a map or in JSON text."""
    per_node_fields: ClassVar[str] = ""
    """A regular expression for what else may differ between the nodes of one engine."""

    def event_format(self, view: View) -> Value:
        """Workers of one model must agree on it, whatever their kinds."""
        return "default"

    def facts_of_older(self, view: View) -> Facts:
        """For a view from before 0.3.0, which states no model or role: what its fields tell."""
        return Facts()

    def mismatches(self, prefills: Sequence[View], decodes: Sequence[View]) -> Iterable[Finding]:
        """What else keeps these from transferring a KV cache. Either side may be empty."""
        return ()

    def is_per_process(self, view: View, path: str) -> bool:
        """Override this where the name of a field does not settle it."""
        key, _, inner = path.partition(".")
        listed = inner in self.per_process_keys.get(key, ())
        return listed or bool(re.fullmatch(self.per_process_fields, path))

    def shared_part(self, view: View, key: str) -> Value:
        """The field's value, less its per-process keys."""
        value: Value = view[key]
        if own := self.per_process_keys.get(key):
            option = Untyped(value).parsed if isinstance(value, str) else value
            if isinstance(option, dict):
                return {k: v for k, v in option.items() if k not in own}
        return value
