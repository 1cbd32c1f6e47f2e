"""Compares the declarations that engines took without decoding them, however large they are."""

from __future__ import annotations

from collections.abc import Iterable
from hashlib import blake2b
from typing import NamedTuple

from launchlink.wire.v1 import declaration_pb2 as pb

_SIZE = 12


class Digest(NamedTuple):
    """Of a sequence of declarations. Two are equal if no engine could tell them apart."""

    places: bytes
    """A hash of each one's name and source."""
    wants: bytes
    """A hash of what each one asks for."""

    @classmethod
    def of(cls, declarations: Iterable[pb.Declaration]) -> Digest:
        return cls.joined(map(_of_one, declarations))

    @classmethod
    def joined(cls, digests: Iterable[Digest]) -> Digest:
        parts = list(digests)
        return cls(b"".join(part.places for part in parts), b"".join(part.wants for part in parts))

    def wants_at(self, places: bytes) -> bytes:
        """Of the one at that place. Empty if it has none there."""
        start = self.places.find(places)
        return self.wants[start : start + _SIZE] if start >= 0 else b""


def _of_one(declaration: pb.Declaration) -> Digest:
    wants = pb.Declaration()
    wants.CopyFrom(declaration)
    for field in ("name", "source", "declared_unix_ms"):
        wants.ClearField(field)
    place = f"{declaration.name} {declaration.source}".encode()
    return Digest(_hash(place), _hash(wants.SerializeToString(deterministic=True)))


def _hash(data: bytes) -> bytes:
    return blake2b(data, digest_size=_SIZE).digest()
