"""What the main process knows of its workers, from their messages."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from dataclasses import replace

from launchlink.model.kv import LoraKey, dialable
from launchlink.model.places import Server
from launchlink.model.values import Value, same
from launchlink.runtime.workers.messages import (
    Crash,
    Gone,
    Listening,
    Loras,
    Message,
    Notice,
    Pause,
    Removed,
)
from launchlink.runtime.workers.ranks import Change, Rank, Serving, agreed, combine
from launchlink.runtime.workers.reading import Reading


class WorkerTracker:
    def __init__(self) -> None:
        self.ranks: dict[int, Rank] = {}
        self.crash = ""
        """Why the first worker crashed. The others tend to crash because of that."""
        self.listening = 0
        self.complete = False
        """Every rank has reported, so what they agree on is the engine's."""
        self._told: dict[str, Change] = {}
        self._own_host: Callable[[], str] | None = None
        self._removed: set[str] = set()
        self._notices: set[str] = set()
        self._pauses: dict[str, str] = {}
        self._urls: set[str] = set()
        self._models: tuple[str, ...] = ()
        self._loras: dict[str, str] = {}

    def hear(self, message: Message) -> None:
        match message:
            case Rank():
                self.ranks[message.id] = message
            case Crash(reason):
                self.crash = self.crash or reason
            case Gone(rank):
                self.ranks.pop(rank, None)
            case Listening(url, models):
                self.listening += 1
                self._urls |= {url} if url else set()
                self._models = models or self._models
            case Loras(keys):
                known = {**self._loras, **keys}
                self._loras = {name: key for name, key in sorted(known.items()) if key is not None}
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
        host = self._own_host
        assert host
        serving, reading = combine(self.ranks.values(), host), Reading()
        bound = sorted(self._urls, key=lambda url: (len(url), url))  # By port, and so by rank.
        urls = reading.fact("URL", lambda: tuple(dialable(url, host) for url in bound)) or ()
        server = replace(
            serving.server or Server(),
            url=urls[0] if len(urls) == 1 else None,
            rank_urls=urls if len(urls) > 1 else (),
            models=self._models,
            loras=tuple(self._loras),
        )
        if (kv := serving.kv) and kv.hashing:
            keys = tuple(LoraKey(name, key) for name, key in self._loras.items())
            kv = replace(kv, hashing=replace(kv.hashing, lora_keys=keys))
        return serving._replace(kv=kv, server=server, notices=(*serving.notices, *reading.notices))

    def corrected(self, serving: Serving) -> Serving:
        """Without sockets that can no longer be dialled, and with the workers' notices."""
        kv, gone = serving.kv, self._removed
        sockets = [("metrics", s.dp_rank, s.endpoint) for s in serving.metrics]
        sockets += [("KV events", s.dp_rank, s.endpoint) for s in (kv.sources if kv else ())]
        lost = [f"no {what} of rank {n}: {at} was removed" for what, n, at in sockets if at in gone]
        if kv and lost:
            kv = replace(kv, sources=tuple(s for s in kv.sources if s.endpoint not in gone))
        return serving._replace(
            kv=kv,
            metrics=tuple(source for source in serving.metrics if source.endpoint not in gone),
            notices=(*serving.notices, *lost, *sorted(self._notices)),
        )
