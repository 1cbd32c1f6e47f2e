"""Checks the declarations in a request, while other callers are served."""

from __future__ import annotations

import asyncio
import weakref
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from launchlink.model.declarations import Declaration
from launchlink.service.security.access import Grant
from launchlink.service.state.old_secrets import QUICKLY_SEARCHED, note_harmless
from launchlink.wire.declarations import check_declaration, encode_declaration
from launchlink.wire.v1 import declaration_pb2 as pb


class Checking:
    def __init__(self) -> None:
        self._turns: weakref.WeakValueDictionary[str, asyncio.Lock] = weakref.WeakValueDictionary()
        # Only one, since each takes the GIL from the loop. The store has other threads.
        self._thread = ThreadPoolExecutor(1, "launchlink-checks")

    async def checked(self, messages: Sequence[pb.Declaration], grant: Grant) -> list[Declaration]:
        """Long ones go to a thread, at which callers take turns."""
        if sum(message.ByteSize() for message in messages) <= QUICKLY_SEARCHED:
            return list(map(check_declaration, messages))
        async with self._turns.setdefault(grant.owner or grant.caller, asyncio.Lock()):
            checks = self._thread.submit(lambda: list(map(_check_once, messages)))
            return await asyncio.wrap_future(checks)


def _check_once(message: pb.Declaration) -> Declaration:
    declaration = check_declaration(message)
    note_harmless(encode_declaration(declaration))  # Or the history would search it again.
    return declaration
