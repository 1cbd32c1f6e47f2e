"""What the main process knows of its children, from their messages."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import replace

from launchlink.model.values import same
from launchlink.model.view import State
from launchlink.runtime.workers.mailbox import Removed, Unreadable
from launchlink.runtime.workers.ranks import Change, Rank, Serving, agreed, combine
from launchlink.runtime.workers.relay import Crash, Gone, Listening

Message = Rank | Crash | Gone | Listening | Removed | Unreadable


class WorkerTracker:
    def __init__(self) -> None:
        self.ranks: dict[int, Rank] = {}
        self.crash = ""
        """The first child's reason, since the others tend to die of that."""
        self.listening = False
        self.complete = False
        """Every rank has spoken, so what they agree on is the engine's."""
        self._told: dict[str, Change] = {}
        self._own_host: Callable[[], str] | None = None
        self._removed: set[str] = set()
        self._unread: set[str] = set()

    def hear(self, message: Message) -> None:
        match message:
            case Rank():
                self.ranks[message.id] = message
            case Crash(reason):
                self.crash = self.crash or reason
            case Gone(rank):
                self.ranks.pop(rank, None)
            case Listening():
                self.listening = True
            case Removed(path):
                self._removed.add(f"ipc://{path}")
            case Unreadable(error):
                self._unread.add(
                    f"a worker's message was dropped ({error}), so a change may be missing"
                )

    def corrected(self, state: State) -> State:
        """Without sockets that can no longer be dialled, and with notices of what went wrong."""
        dead = [s for s in state.metrics if self._removed and s.endpoint in self._removed]
        notices = [
            *(f"no metrics of rank {s.dp_rank}: {s.endpoint} was removed" for s in dead),
            *sorted(self._unread.difference(state.notices)),
        ]
        if not notices:
            return state
        metrics = tuple(source for source in state.metrics if source not in dead)
        return replace(state, metrics=metrics, notices=(*state.notices, *notices))

    def news(self) -> dict[str, Change]:
        """What the ranks have come to agree on since the last call."""
        now = agreed(self.ranks.values()) if self.complete else {}
        told, self._told = self._told, {**self._told, **now}
        return {k: c for k, c in now.items() if k not in told or not same(told[k].value, c.value)}

    def serving(self, own_host: Callable[[], str] | None = None) -> Serving:
        """`own_host` stands in for a wildcard, from now on."""
        self._own_host = functools.cache(own_host) if own_host else self._own_host
        assert self._own_host
        return combine(self.ranks.values(), self._own_host)
