"""Where changes are kept. A store applies each to the mirror once it is durable, and no sooner."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Collection, Iterable, Iterator, Mapping
from contextlib import AbstractAsyncContextManager
from typing import Protocol, TypeVar

from launchlink.service.state.history import Past, Place
from launchlink.service.state.mirror import Mirror
from launchlink.service.state.records import Change
from launchlink.service.telemetry.metrics import Metrics
from launchlink.wire.v1.service_pb2 import ListHistoryResponse

T = TypeVar("T")

_MOST_RECORDS, _MOST_BYTES = 100, 1 << 20


class Store(Protocol):
    """Its methods raise ServiceError, which is Unavailable if another replica may do better."""

    def open(self, mirror: Mirror, metrics: Metrics) -> AbstractAsyncContextManager[None]:
        """Loads the mirror, and keeps it up to date meanwhile."""

    async def commit(self, change: Change | None) -> bool:
        """Whether the mirror was current. If not, nothing was written, and now it has caught up."""

    async def catch_up(self) -> None:
        """Returns once the mirror has every write that any replica has acknowledged."""

    async def read_fields(self, names: Collection[str]) -> Mapping[str, bytes]:
        """The packed fields of up to 100 engines. On return, the mirror is at least as new."""

    async def read_entries(self, places: Collection[Place]) -> Mapping[Place, bytes]:
        """Up to 100 entries of the history, as `Past.entry`. One that was dropped is left out."""

    async def read_past_view(self, name: str, revision: int) -> bytes:
        """Packed. Empty if it has been dropped."""

    async def purge(self) -> None:
        """Drops what is left of replaced and removed records, as far as it can. It is slow."""

    async def claim(self, heard: Collection[str], lost: Collection[str]) -> None:
        """Tells other replicas that this one lives, and whom it now hears or has lost."""


def in_batches(sized: Iterable[tuple[T, int]]) -> Iterator[list[T]]:
    """As many as one read may ask for, given each with its size in bytes."""
    batch: list[T] = []
    total = 0
    for item, size in sized:
        batch.append(item)
        total += size
        if len(batch) == _MOST_RECORDS or total >= _MOST_BYTES:
            yield batch
            batch, total = [], 0
    if batch:
        yield batch


async def read_history(
    store: Store, wanted: Iterable[tuple[Place, Past]]
) -> AsyncIterator[ListHistoryResponse]:
    """In the order given. It holds only a few in memory, and lets other calls in between."""
    for places in in_batches((place, past.size) for place, past in wanted):
        found = await store.read_entries(places)
        for place in filter(found.__contains__, places):
            entry = ListHistoryResponse.FromString(found[place])
            entry.DiscardUnknownFields()  # Its Charge.
            yield entry
        await asyncio.sleep(0)
