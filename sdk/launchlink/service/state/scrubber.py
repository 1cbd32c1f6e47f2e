"""Takes the secrets that older releases let into declarations out of the store.

A declaration that stands is left as it is, since engines depend on it, and so is the view of a live
engine that took it. Its secret is *in use*. Everything else loses the secret: the history once at
each start, and the other views as soon as the secret is no longer in use. The store then purges
what is left of the old records. No new secret can be declared, so once none is in use the work is
over.

Each step is safe to repeat and to cut short, and several replicas may take it at once.
"""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from typing import TypeVar

from google.protobuf.message import Message

from launchlink.model.declarations import Declaration
from launchlink.service.state import history
from launchlink.service.state.history import Kind, Past, Place
from launchlink.service.state.mirror import Mirror
from launchlink.service.state.old_secrets import (
    QUICKLY_SEARCHED,
    Secret,
    hide_in_change,
    hide_in_view,
    secrets_in_declaration,
    secrets_in_view,
)
from launchlink.service.state.records import Change, EngineRecord
from launchlink.service.state.registry import Registry
from launchlink.service.state.store import Store, read_history
from launchlink.service.state.writer import Writer
from launchlink.service.telemetry.log import note, note_fault
from launchlink.wire.declarations import encode_declaration
from launchlink.wire.packing import SMALL, pack, unpack
from launchlink.wire.v1 import service_pb2 as pb
from launchlink.wire.v1 import view_pb2

M = TypeVar("M", bound=Message)
T = TypeVar("T")

_POLL = 1.0
_RETRY = 30.0


class Scrubber:
    def __init__(self, store: Store, mirror: Mirror, writer: Writer) -> None:
        self._store = store
        self._mirror = mirror
        self._writer = writer
        self._places: set[tuple[str, str]] = set()  # Names and sources that declared a secret.
        self._in_use: set[Secret] = set()
        self._must_purge = False

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        task = asyncio.create_task(self._run())
        try:
            yield
        finally:
            task.cancel()
            await asyncio.wait([task])
            # The next start could not tell that a secret has just been withdrawn.
            await _succeeds(self._follow())

    async def _run(self) -> None:
        while True:
            done = await _succeeds(self._survey()) and await _succeeds(self._follow())
            await asyncio.sleep(_POLL if done else _RETRY)

    async def _survey(self) -> None:
        """Goes through the whole store, and again if an older copy takes its place."""
        registry = self._mirror.registry
        if self._mirror.scrubbed_epoch == registry.epoch:
            return
        for declaration in registry.declared.around(""):
            if secrets := await _search(secrets_in_declaration, encode_declaration(declaration)):
                self._places.add((declaration.name, declaration.source))
                self._in_use |= secrets
        self._in_use |= await self._of_running_engines()
        await self._scrub_views(self._in_use)
        await self._scrub_history()
        self._mirror.scrubbed_epoch = registry.epoch

    async def _follow(self) -> None:
        """Removes the secrets that have gone out of use."""
        declarations = (self._mirror.registry.declared.get(*place) for place in self._places)
        in_use = {secret for each in declarations if each for secret in _secrets_in(each)}
        if self._in_use - in_use:
            in_use |= await self._of_running_engines()
        if self._in_use - in_use:
            self._must_purge = True
            await self._scrub_views(in_use)
        self._in_use = in_use
        if self._must_purge:
            await self._store.purge()
            self._must_purge = False
            note("scrubbed")

    async def _of_running_engines(self) -> set[Secret]:
        found: set[Secret] = set()
        for _, engine in self._mirror.registry.engines.items():
            # A lost one may come back, and report it again.
            if not (engine.harmless or engine.phase.ended):
                found |= await _search(secrets_in_view, engine.view())
        return found

    async def _scrub_views(self, in_use: set[Secret]) -> None:
        for name, _ in self._mirror.registry.engines.items():
            while (engine := self._mirror.registry.engines.get(name)) and not engine.harmless:
                view = engine.view()
                is_due = await _search(partial(_is_due, in_use), view)
                if not is_due or await self._scrub_view(name, engine):
                    break

    async def _scrub_view(self, name: str, engine: EngineRecord) -> bool:
        """False if it changed meanwhile. It keeps its revision, by which the history knows it."""
        stored = (await self._store.read_fields([name])).get(name, b"")
        parts = [view_pb2.Resolution.FromString(unpack(each)) for each in (stored, engine.changes)]
        await asyncio.to_thread(hide_in_view, view := engine.view(), *parts)
        fields, changes = (pack(part.SerializeToString(), SMALL) for part in parts)
        record = EngineRecord.of(
            view, changes, engine.sequence, engine.changed_at, engine.owner, len(fields), False
        )

        def decide(registry: Registry) -> Change | None:
            if registry.engines.get(name) is not engine:
                return None
            return Change(registry.revision, {}, {name: record}, {name: fields})

        self._must_purge = True
        return await self._writer.write(decide)

    async def _scrub_history(self) -> None:
        """Only an entry with no owner can be from an older release."""
        index = self._mirror.registry.history
        every = (entry for kind in Kind for entry in index.at(kind, index.names_under("")))
        async for entry in read_history(self._store, (e for e in every if not e[1].owner)):
            if entry.HasField("past_engine"):
                await self._scrub_past_view(entry.past_engine)
            elif await _search(hide_in_change, entry.declaration_change):
                await self._replace(history.of_declaration(entry.declaration_change, ""))

    async def _scrub_past_view(self, past: pb.PastEngine) -> None:
        whole = unpack(await self._store.read_past_view(past.name, past.revision))
        if (hidden := await asyncio.to_thread(history.without_secrets, whole)) != whole:
            summary, at = pb.GetPastResponse.FromString(hidden).view, past.changed_unix_ms / 1000
            summary.ClearField("resolution")
            await self._replace(history.of_engine(summary, hidden, at, "", past.until_revision))

    async def _replace(self, entry: dict[Place, Past]) -> None:
        self._must_purge = True
        await self._writer.write(lambda registry: Change(registry.revision, history=entry))


async def _search(search: Callable[[M], T], message: M) -> T:
    """Callers are served meanwhile or, if it is short, just before."""
    if message.ByteSize() > QUICKLY_SEARCHED:
        return await asyncio.to_thread(search, message)
    await asyncio.sleep(0)
    return search(message)


def _is_due(in_use: set[Secret], view: view_pb2.View) -> bool:
    return not secrets_in_view(view) & in_use and hide_in_view(view)


def _secrets_in(declaration: Declaration) -> frozenset[Secret]:
    return secrets_in_declaration(encode_declaration(declaration))


async def _succeeds(work: Awaitable[None]) -> bool:
    try:
        await work
    except Exception as error:
        note_fault("not-scrubbed", error)
        return False
    return True
