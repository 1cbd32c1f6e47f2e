"""Hooks for a scheduler, or another process that was handed the resolved record."""

from __future__ import annotations

import contextlib
from typing import Any

from launchlink.model.values import to_value
from launchlink.runtime.hooks import Original
from launchlink.runtime.workers.ranks import Change, Rank
from launchlink.runtime.workers.relay import Relay

RELAY = "_launchlink"
"""The attribute of the record that carries the relay."""


class ChildProcess:
    def __init__(self) -> None:
        self.relay: Relay | None = None
        self._is_scheduler = False
        self._rank: Rank | None = None
        self._changes: dict[str, Change] = {}

    def published(self, record: Any, role: str) -> None:
        if not self.relay:
            self._is_scheduler = role == "scheduler"
            folder, bound = vars(record)[RELAY]
            self.relay = Relay(folder, bound and self._is_scheduler)

    def overridden(self, source: str, fields: dict[str, Any]) -> None:
        if not self.relay:
            return
        if not self._is_scheduler:
            self.relay.override(source, fields)
            return
        for key, value in fields.items():
            self._changes[key] = Change(source, to_value(value), at_run_time=bool(self._rank))
        if self._rank:
            from launchlink.adapters.sglang.scheduler import with_todays_role

            self._tell(with_todays_role(self._rank))

    def get_init_info(self, original: Original, scheduler: Any, *args: Any, **kwargs: Any) -> Any:
        from launchlink.adapters.sglang.scheduler import describe

        if self.relay and not self._rank:
            rank = describe(scheduler)
            self._changes |= rank.changes
            self._tell(rank)
            self.relay = self.relay._replace(bound=False)  # It has booted, so nothing stops it now.
        return original(scheduler, *args, **kwargs)

    def watch_for_crash(self, original: Original, *args: Any, **kwargs: Any) -> Any:
        with self.relay.watching() if self.relay else contextlib.nullcontext():
            return original(*args, **kwargs)

    def _tell(self, rank: Rank) -> None:
        assert self.relay
        self._rank = rank._replace(changes=self._changes)
        self.relay.describe(self._rank)


child = ChildProcess()
