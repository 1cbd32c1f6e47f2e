"""Where changes are kept. A store applies each to the mirror once it is durable, and no sooner."""

from __future__ import annotations

from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import AbstractAsyncContextManager
from typing import Protocol

from launchlink.service.state.history import Kind
from launchlink.service.state.mirror import Mirror
from launchlink.service.state.records import Change


class Store(Protocol):
    """Its methods raise ServiceError, which is Unavailable if another replica may do better."""

    def open(self, mirror: Mirror) -> AbstractAsyncContextManager[None]:
        """Loads the mirror, and keeps it up to date meanwhile."""

    async def commit(self, change: Change | None) -> bool:
        """Whether the mirror was current. If not, nothing was written, and now it has caught up."""

    async def catch_up(self) -> None:
        """Returns once the mirror has every write that any replica has acknowledged."""

    async def read_fields(self, names: Collection[str]) -> Mapping[str, bytes]:
        """The packed fields of up to 100 engines. On return, the mirror is at least as new."""

    def read_history(self, kind: Kind) -> AsyncIterator[tuple[str, bytes]]:
        """The name and the entry of each, oldest first. It reads a few hundred at a time."""

    async def read_past_view(self, name: str, revision: int) -> bytes:
        """Packed. Empty if it has been dropped."""

    async def trim_history(self, kind: Kind, most: int, before: float) -> None:
        """Drops the oldest entries beyond that many, and those from before that time."""

    async def purge(self) -> None:
        """Drops what is left of replaced and removed records, as far as it can. It is slow."""

    async def claim(self, heard: Collection[str], lost: Collection[str]) -> None:
        """Tells other replicas that this one lives, and whom it now hears or has lost."""
