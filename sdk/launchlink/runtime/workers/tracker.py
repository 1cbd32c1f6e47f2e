"""What the main process knows of its workers, from their messages."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping

from launchlink.model.values import Value, same
from launchlink.runtime.workers.messages import (
    Crash,
    Gone,
    Listening,
    Message,
    Notice,
    Pause,
    Removed,
)
from launchlink.runtime.workers.ranks import Change, Rank, Serving, agreed, combine


class WorkerTracker:
    def __init__(self) -> None:
        self.ranks: dict[int, Rank] = {}
        self.crash = ""
        """The first worker's reason, since the others tend to die of that."""
        self.listening = 0
        self.complete = False
        """Every rank has reported, so what they agree on is the engine's."""
        self._told: dict[str, Change] = {}
        self._own_host: Callable[[], str] | None = None
        self._removed: set[str] = set()
        self._notices: set[str] = set()
        self._pauses: dict[str, str] = {}

    def hear(self, message: Message) -> None:
        match message:
            case Rank():
                self.ranks[message.id] = message
            case Crash(reason):
                self.crash = self.crash or reason
            case Gone(rank):
                self.ranks.pop(rank, None)
            case Listening():
                self.listening += 1
            case Pause(part, why):
                self._pauses[part] = why
            case Removed(path):
                self._removed.add(f"ipc://{path}")
            case Notice(text):
                self._notices.add(text)

    @property
    def why_paused(self) -> str:
        return "; ".join(sorted({why for why in self._pauses.values() if why}))

    def news(self, declared: Mapping[str, Value]) -> dict[str, Change]:
        """What the ranks have come to agree on since the last call."""
        now = agreed(self.ranks.values(), declared) if self.complete else {}
        told, self._told = self._told, {**self._told, **now}
        return {k: c for k, c in now.items() if k not in told or not same(told[k].value, c.value)}

    @property
    def describes(self) -> bool:
        """Whether the engine's description comes from its workers."""
        return self._own_host is not None

    def serving(self, own_host: Callable[[], str] | None = None) -> Serving:
        """`own_host` stands in for a wildcard, from now on."""
        self._own_host = functools.cache(own_host) if own_host else self._own_host
        assert self._own_host
        return combine(self.ranks.values(), self._own_host)

    def corrected(self, serving: Serving) -> Serving:
        """Without sockets that can no longer be dialled, and with the workers' notices."""
        dead = [source for source in serving.metrics if source.endpoint in self._removed]
        lost = [f"no metrics of rank {s.dp_rank}: {s.endpoint} was removed" for s in dead]
        return serving._replace(
            metrics=tuple(source for source in serving.metrics if source not in dead),
            notices=(*serving.notices, *lost, *sorted(self._notices)),
        )
