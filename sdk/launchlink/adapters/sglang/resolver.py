"""Lays declarations before SGLang's own pipeline, and reads back what it decided."""

from __future__ import annotations

import functools
import sys
from typing import Any

import sglang
from sglang.srt.arg_groups.overrides import declare_resolution, resolution_result

from launchlink.adapters.sglang import features, fields, under_dynamo
from launchlink.adapters.sglang.raw_reads import RAW_READS
from launchlink.runtime.boot import Boot, Decision
from launchlink.runtime.settings import Settings


class Resolver:
    """One record's way from raw input to publish."""

    def __init__(self, record: Any, settings: Settings | None) -> None:
        self.record = record
        self._schema = fields.schema_of(type(record))
        raw = {key: getattr(record, key) for key in self._schema}
        command = " ".join(sys.argv) if under_dynamo.active() else record.launch_command
        explicit = fields.explicit_fields(record, command or "")
        self.boot = Boot(settings, "sglang", sglang.__version__, self._schema, raw, explicit)

    def declare(self) -> None:
        """Must come before `resolve_once`: a later declaration would skip every rule."""
        record, boot = self.record, self.boot
        wanted = {key for d in boot.declarations for key in (*d.require, *d.prefer)}
        schema = fields.with_late_choices(self._schema, type(record), wanted)
        local = _entries(record)
        # In a version that nobody has scanned, any field may be read off the record.
        raw_reads = RAW_READS.get(sglang.__version__, frozenset(schema))
        expand = features.expand
        if under_dynamo.active():
            schema, expand = under_dynamo.pin(schema), under_dynamo.expand
            raw_reads |= under_dynamo.RAW_READS
        decisions = boot.admit(schema, local, functools.partial(expand, record))
        written: set[str] = set()
        for source, values in decisions:
            declare_resolution(record, source, **values)
            written |= values.keys()
            for key in values.keys() & raw_reads:
                setattr(record, key, values[key])
        self._own_from = len(_entries(record))
        if "radix_eviction_policy" in written:  # Else some models pick their own.
            declare_resolution(record, "launchlink", _radix_eviction_policy_explicitly_set=True)
        ipc_name = resolution_result(record, "forward_pass_metrics_ipc_name")
        if "enable_forward_pass_metrics" in written and not ipc_name and boot.mail_folder:
            # Else each scheduler invents a name of its own.
            ipc_name = f"ipc://{boot.mail_folder}/metrics"
            declare_resolution(record, "launchlink", forward_pass_metrics_ipc_name=ipc_name)

    def published(self) -> None:
        """Raises, before weights load, if a requirement was lost or events could not be dialled."""
        from launchlink.adapters.sglang.events import check_ports

        self.boot.resolved(self._decisions())
        check_ports()

    def _decisions(self) -> list[Decision]:
        """SGLang's entries, and one more for the built-in fallbacks, of which it keeps none."""
        decisions = _entries(self.record)[self._own_from :]
        actual = {key: resolution_result(self.record, key) for key in self._schema}
        return [*decisions, self.boot.beyond(decisions, "default", actual)]


def _entries(record: Any) -> list[Decision]:
    return list(getattr(record, "_resolved_overrides", None) or ())
