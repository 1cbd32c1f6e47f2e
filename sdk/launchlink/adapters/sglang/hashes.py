"""The hashes that SGLang's events carry, computed without SGLang."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from hashlib import sha256

from launchlink.adapters import Hashing, KvDescription
from launchlink.model.errors import CannotHash
from launchlink.model.kv import LoraKey


def chain(
    kv: KvDescription,
    hashing: Hashing,
    tokens: Sequence[int],
    salt: str | None,
    lora: LoraKey | None,
) -> list[int]:
    if hashing.algorithm != "sha256" or not {"lora", "salt"}.issuperset(hashing.namespaces):
        raise CannotHash("this launchlink is too old to know how that SGLang hashes")
    if kv.bigram:
        pairs = [0] * (2 * len(tokens) - 2)
        pairs[::2], pairs[1::2] = tokens[:-1], tokens[1:]
        tokens = pairs
    packed = struct.pack(f"<{len(tokens)}I", *tokens)
    step = 4 * hashing.unit * (2 if kv.bigram else 1)
    digest = sha256(b"sglang-cache-salt-v1\0" + salt.encode()).digest() if salt else b""
    digests = [
        digest := sha256(digest + packed[end - step : end]).digest()
        for end in range(step, len(packed) + 1, step)
    ]
    if namespace := _namespace(hashing, salt, lora):
        digests = [sha256(namespace + digest[:8]).digest() for digest in digests]
    return [first for (first,) in struct.iter_unpack(">q24x", b"".join(digests))]


def _namespace(hashing: Hashing, salt: str | None, lora: LoraKey | None) -> bytes:
    parts = [
        lora.key.encode() if lora and "lora" in hashing.namespaces else None,
        salt.encode() if salt and "salt" in hashing.namespaces else None,
    ]
    if not any(parts):
        return b""
    framed = (b"\1" + struct.pack("<Q", len(part)) + part if part else b"\0" for part in parts)
    return sha256(b"sglang-kv-event-namespace-v1" + b"".join(framed)).digest()
