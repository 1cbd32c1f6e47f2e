"""The hashes that an engine's events carry for a prompt. Each adapter has its engine's formula."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from typing import Any

from launchlink.model.errors import CannotHash, InvalidInput
from launchlink.model.kv import KvDescription
from launchlink.streams.events import BlockHash
from launchlink.support.installed import support_of


def block_hashes(
    kv: KvDescription | None,
    tokens: Sequence[int],
    salt: str | None = None,
    lora: str | None = None,
    *,
    group: int | None = None,
) -> list[BlockHash]:
    """The hash of each whole block of a text prompt, as `Stored.hashes` has them.

    `salt` is the request's `cache_salt`, and `lora` a name in `view.server.loras`. The group is
    `kv.main_group` unless you give another. Raises CannotHash if the view lacks something that
    decides these hashes, and InvalidInput if the tokens are not token ids.
    """
    if not (kv and (hashing := kv.hashing)):
        raise CannotHash("the view does not say how this engine hashes; see its phase and notices")
    if not (formula := support_of(hashing.scheme).block_hashes):
        raise CannotHash(f"no installed adapter knows the hashing scheme {hashing.scheme}")
    sizes: dict[int | None, int] = {each.index: each.block_size for each in kv.groups}
    sizes[None] = kv.event_block_size
    if group not in sizes:
        raise CannotHash(f"the engine has no cache group {group}")
    links, rest = divmod(sizes[group], hashing.unit)
    if rest:
        raise CannotHash(
            f"blocks of {sizes[group]} tokens are not hashed, since it caches no prefix"
        )
    key = next((key for key in hashing.lora_keys if key.name == lora), None)
    if lora is not None and not key:
        raise CannotHash(f"the view has no key for the LoRA {lora!r}, which may not be loaded")
    if isinstance(tokens, str | bytes) or not isinstance(salt, str | None):
        raise InvalidInput("block_hashes takes token ids, and a salt that is text")
    try:
        chain: list[Any] = formula(kv, hashing, tokens, salt, key)
    except (struct.error, OverflowError, TypeError, UnicodeEncodeError) as error:
        raise InvalidInput(f"token ids must be from 0 to 2^32, and a salt text: {error}") from None
    return chain[links - 1 :: links]
