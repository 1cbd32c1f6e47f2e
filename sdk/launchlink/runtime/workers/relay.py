"""What any of an engine's processes can tell its boot. The boot removes secrets from it."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from launchlink.model.values import to_value
from launchlink.runtime.errors import BootStopped, CannotHonour, reason_for
from launchlink.runtime.workers.mailbox import post
from launchlink.runtime.workers.messages import (
    Crash,
    Gone,
    Listening,
    Loras,
    Message,
    Notice,
    Override,
    Pause,
)
from launchlink.runtime.workers.ranks import Rank


class Relay(NamedTuple):
    """It is two plain values, so that it can travel to a worker in any way."""

    folder: str
    """Empty if nobody listens."""
    bound: bool = False
    """The engine must honour a declaration."""

    def override(self, source: str, fields: Mapping[str, object]) -> None:
        self._post(Override(source, {key: to_value(value) for key, value in fields.items()}))

    def describe(self, rank: Rank) -> None:
        self._post(rank)

    def listening(self, url: str | None = None, models: Iterable[str] = ()) -> None:
        self._post(Listening(url, tuple(models)))

    def loras(self, keys: Mapping[str, str | None]) -> None:
        self._post(Loras(keys))

    def paused(self, part: str, why: str) -> None:
        """The engine is in standby until each part that gave a reason has given an empty one."""
        self._post(Pause(f"{os.getpid()} {part}", why))

    def gone(self) -> None:
        self._post(Gone(os.getpid()), create=False)

    def trouble(self, text: str, *, needed: bool) -> None:
        """Gives a notice. It stops this worker instead if a declaration needs what failed."""
        if needed and self.bound:
            with self.watching():
                raise BootStopped(CannotHonour(text))
        self._post(Notice(text))

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """The main process only learns that a worker failed. This tells it why."""
        try:
            yield
        except Exception as error:
            self._post(Crash(reason_for(error)), create=False)
            raise

    def _post(self, message: Message, *, create: bool = True) -> None:
        if self.folder:
            post(Path(self.folder), message, create=create)
