"""What any of an engine's processes can tell its boot. The boot removes secrets from it."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from launchlink.model.facts import Facts
from launchlink.model.kv import dialable
from launchlink.model.notices import Notice
from launchlink.model.values import to_value
from launchlink.runtime.errors import BootStopped, CannotHonour, reason_for
from launchlink.runtime.workers.mailbox import pinned, post
from launchlink.runtime.workers.messages import (
    Crash,
    Description,
    FieldChange,
    Gone,
    Listening,
    Loras,
    Message,
    Override,
    Pause,
)
from launchlink.runtime.workers.reading import Reading


class Channel(NamedTuple):
    """The way to a boot. It is two plain values, so that it can travel to a worker in any way."""

    folder: str = ""
    """Empty if nobody listens. Then its methods do nothing."""
    must_honour: bool = False
    """Something is declared, so a worker that cannot verify it must stop."""

    def describe(self, facts: Facts, changes: Mapping[str, FieldChange] | None = None) -> None:
        """All that this process runs with, and the fields that it changed. It may be repeated."""
        self._post(Description(os.getpid(), facts, changes or {}))

    def override(self, source: str, fields: Mapping[str, object]) -> None:
        """Fields have changed at run time, for the whole engine."""
        self._post(Override(source, {key: to_value(value) for key, value in fields.items()}))

    def listening(self, url: str | None = None, models: Iterable[str] = ()) -> None:
        """A front end takes requests. The URL is as it was bound, wildcard and all."""
        reading = Reading()
        self._post(Listening(url and reading.fact("URL", lambda: dialable(url)), tuple(models)))
        for notice in reading.notices:
            self._post(notice)

    def loras(self, keys: Mapping[str, str | None]) -> None:
        """LoRAs by name, each with what stands for it in a hash, or None once it is unloaded."""
        self._post(Loras(keys))

    def paused(self, part: str, why: str) -> None:
        """The engine is in standby until each part that gave a reason has given an empty one."""
        self._post(Pause(f"{os.getpid()} {part}", why))

    def gone(self) -> None:
        """This worker shuts down. The boot ends with the last one."""
        self._post(Gone(os.getpid()), create=False)

    def left_for_workers(self) -> Any:
        """What the main process gave to `Plugin.leave_for_workers`, or None."""
        return pinned(Path(self.folder)) if self.folder else None

    @contextlib.contextmanager
    def guard(self) -> Iterator[None]:
        """The main process only learns that a worker failed. This tells it why."""
        try:
            yield
        except Exception as error:
            self._post(Crash(reason_for(error)), create=False)
            raise

    def _post(self, message: Message, *, create: bool = True) -> None:
        if self.folder:
            post(Path(self.folder), message, create=create)


def report_trouble(channel: Channel, notice: Notice, needed: bool) -> None:
    """A worker's part of `Plugin.trouble`."""
    if needed and channel.must_honour:
        with channel.guard():
            raise BootStopped(CannotHonour(notice))
    channel._post(notice)
