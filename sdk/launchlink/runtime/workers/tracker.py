"""What the main process knows of its workers, from their messages."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from launchlink.model.facts import Facts, filled
from launchlink.model.kv import LoraKey
from launchlink.model.notices import Notice, NoticeCode
from launchlink.model.places import Server
from launchlink.model.values import Value, same
from launchlink.runtime.workers.agreement import agreed, combine
from launchlink.runtime.workers.messages import (
    Crash,
    Description,
    FieldChange,
    FileRemoved,
    Gone,
    Listening,
    Loras,
    Message,
    Pause,
)

_SILENT = Notice("no kv: no rank with a KV cache has reported", NoticeCode.FACT_MISSING)


class WorkerTracker:
    def __init__(self) -> None:
        self.running: set[int] = set()
        """The workers that have described themselves, and have not gone since."""
        self.crash = ""
        """Why the first worker crashed. The others tend to crash because of that."""
        self.listening = 0
        self.complete = False
        """Every worker has reported, so what they agree on is the engine's."""
        self.removed: set[str] = set()
        """The endpoints of Unix sockets whose files are gone."""
        self._descriptions: dict[int, Description] = {}
        self._told: dict[str, FieldChange] = {}
        self._pauses: dict[str, str] = {}
        self._urls: set[str] = set()
        self._models: tuple[str, ...] = ()
        self._loras: dict[str, str] = {}

    def hear(self, message: Message) -> None:
        match message:
            case Description(worker):
                self._descriptions[worker] = message
                self.running.add(worker)
            case Crash(reason):
                self.crash = self.crash or reason
            case Gone(worker):
                self.running.discard(worker)
            case Listening(url, models):
                self.listening += 1
                self._urls |= {url} if url else set()
                self._models = models or self._models
            case Loras(keys):
                known = {**self._loras, **keys}
                self._loras = {name: key for name, key in sorted(known.items()) if key is not None}
            case Pause(part, why):
                self._pauses[part] = why
            case FileRemoved(path):
                self.removed.add(f"ipc://{path}")

    @property
    def why_paused(self) -> str:
        return "; ".join(sorted({why for why in self._pauses.values() if why}))

    def news(self, declared: Mapping[str, Value]) -> dict[str, FieldChange]:
        """What the workers have come to agree on since the last call."""
        changes = [each.changes for each in self._descriptions.values()]
        now = agreed(changes, declared) if self.complete else {}
        told, self._told = self._told, {**self._told, **now}
        return {k: c for k, c in now.items() if k not in told or not same(told[k].value, c.value)}

    def facts(self) -> Facts:
        """What the workers and the front ends say together."""
        described = [each.facts for each in self._descriptions.values()]
        facts = combine(described) if described else Facts(notices=(_SILENT,))
        if self.listening or self._loras:
            facts = replace(facts, server=filled(self._front_ends(), facts.server or Server()))
        if self._loras and (kv := facts.kv) and kv.hashing:
            keys = tuple(LoraKey(name, key) for name, key in self._loras.items())
            facts = replace(facts, kv=replace(kv, hashing=replace(kv.hashing, lora_keys=keys)))
        return facts

    def _front_ends(self) -> Server:
        urls = tuple(sorted(self._urls, key=lambda url: (len(url), url)))  # By port, and so rank.
        return Server(
            url=urls[0] if len(urls) == 1 else None,
            rank_urls=urls if len(urls) > 1 else (),
            models=self._models,
            loras=tuple(self._loras),
        )
