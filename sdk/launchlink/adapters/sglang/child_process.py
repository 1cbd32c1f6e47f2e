"""Hooks for a scheduler, or another process that was handed the resolved record."""

from __future__ import annotations

import contextlib
from dataclasses import replace
from typing import Any

from launchlink.adapters.sglang.fields import schema_of
from launchlink.model.resolution import Origin
from launchlink.runtime.hooks import Original
from launchlink.runtime.stop import BootStopped
from launchlink.runtime.workers.ranks import Change, Rank
from launchlink.runtime.workers.relay import Relay


class ChildProcess:
    def __init__(self) -> None:
        self.relay: Relay | None = None
        self._is_scheduler = False
        self._rank: Rank | None = None
        self._changes: dict[str, Change] = {}

    def published(self, record: Any, role: str) -> None:
        if not self.relay and (folder := vars(record).get("_launchlink")):
            self.relay = Relay(folder, schema_of(type(record)))
            self._is_scheduler = role == "scheduler"
        if role == "tokenizer" and not self.relay:
            raise BootStopped(
                "this ServerArgs was resolved before the plugin loaded, so no declaration reached "
                "it. Call sglang.srt.plugins.load_plugins() first"
            )

    def overridden(self, source: str, fields: dict[str, Any]) -> None:
        if not self.relay:
            return
        if not self._is_scheduler:
            self.relay.override(source, fields)
            return
        # What a scheduler decides while it starts is still one of the engine's own rules.
        origin = Origin.RUNTIME if self._rank else Origin.ENGINE
        for key, value in self.relay.redactor.fields(fields).items():
            self._changes[key] = Change(source, value, origin)
        if self._rank and self._rank.capacity:
            from launchlink.adapters.sglang.scheduler import role

            self._tell(replace(self._rank, capacity=replace(self._rank.capacity, role=role())))

    def get_init_info(self, original: Original, scheduler: Any) -> Any:
        from launchlink.adapters.sglang.scheduler import cutbacks, describe

        if self.relay and not self._rank:
            for key, value in self.watch_for_crash(cutbacks, scheduler).items():
                self._changes[key] = Change("scheduler.cutback", value, Origin.ENGINE, cut=True)
            self._tell(self.watch_for_crash(describe, scheduler))
        return original(scheduler)

    def watch_for_crash(self, original: Original, *args: Any, **kwargs: Any) -> Any:
        with self.relay.watching() if self.relay else contextlib.nullcontext():
            return original(*args, **kwargs)

    def _tell(self, rank: Rank) -> None:
        assert self.relay
        self._rank = replace(rank, changes=self._changes)
        self.relay.describe(self._rank)


child = ChildProcess()
