"""The hashes that vLLM's events carry, computed without vLLM."""

from __future__ import annotations

import pickle
import struct
from array import array
from collections.abc import Callable, Sequence
from functools import partial
from hashlib import sha256
from typing import Any

import cbor2
import xxhash

from launchlink.adapters import Hashing, KvDescription
from launchlink.model.errors import CannotHash
from launchlink.model.kv import LoraKey

_PICKLE: Callable[[Any], bytes] = partial(pickle.dumps, protocol=5)
_CBOR: Callable[[Any], bytes] = partial(cbor2.dumps, canonical=True)
_ALGORITHMS: dict[str, tuple[Any, Callable[[Any], bytes]]] = {
    "sha256": (sha256, _PICKLE),
    "sha256_cbor": (sha256, _CBOR),
    "xxhash": (xxhash.xxh3_128, _PICKLE),
    "xxhash_cbor": (xxhash.xxh3_128, _CBOR),
}


def chain(
    kv: KvDescription,
    hashing: Hashing,
    tokens: Sequence[int],
    salt: str | None,
    lora: LoraKey | None,
) -> list[int] | list[bytes]:
    if hashing.algorithm not in _ALGORITHMS:
        raise CannotHash(f"this launchlink is too old to know the algorithm {hashing.algorithm}")
    if hashing.seed is None:
        raise CannotHash(
            f"with {hashing.algorithm}, vLLM draws a secret seed in each process. "
            "Set PYTHONHASHSEED for the engine, or use sha256"
        )
    hasher, encode = _ALGORITHMS[hashing.algorithm]
    unit, ahead = hashing.unit, hashing.lookahead
    plain = tuple(array("I", tokens))  # NumPy's integers would be encoded in another way.
    later_keys = (("lora", _copy(lora.name), _copy(lora.key)),) if lora else ()
    keys = (*later_keys, ("cache_salt", _copy(salt))) if salt else later_keys
    digest, digests = hasher(encode(hashing.seed)).digest(), []
    for end in range(unit, len(plain) - ahead + 1, unit):
        extra = (keys or None, *plain[end : end + ahead]) if ahead else keys or None
        digest = hasher(encode((digest, plain[end - unit : end], extra))).digest()
        digests.append(digest)
        keys = later_keys
    if hashing.as_bytes:
        return digests
    return [last for (last,) in struct.iter_unpack(f">{len(digest) - 8}xQ", b"".join(digests))]


def _copy(text: str) -> str:
    """Pickle writes an object that recurs as a reference. In vLLM each of these is its own."""
    return text.encode().decode()
