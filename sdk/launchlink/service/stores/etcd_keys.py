"""What is kept in etcd. Under the prefix:

head                      JSON. Every transaction compares it, and writes it anew.
declarations/NAME SOURCE  The revision in 8 bytes, then a launchlink.v1.Declaration.
engines/NAME              The sequence and the time in 16, then a launchlink.v1.GetResponse.
leases/NAME               Empty. It hangs on the etcd lease of the replica that hears the engine.
"""

from __future__ import annotations

import json
import secrets
import struct
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from google.protobuf.message import DecodeError

from launchlink.model.errors import InvalidInput, ServiceError
from launchlink.service.records import Change, DeclarationRecord, EngineRecord

FORMAT = 1
HEAD = "head"
LEASES = "leases/"

_NOT_OURS = "that prefix holds another program's keys"
_DECLARATION = struct.Struct("!Q")
_ENGINE = struct.Struct("!Qd")


@dataclass(frozen=True)
class Head:
    epoch: str
    revision: int
    cluster: int
    """A snapshot that is restored as another cluster begins a new epoch."""
    step: str = field(default_factory=lambda: secrets.token_hex(8))
    """Tells apart two histories that reached the same revision."""

    def next(self, revision: int) -> Head:
        return Head(self.epoch, revision, self.cluster)

    def encode(self) -> bytes:
        return json.dumps({"launchlink": FORMAT, **asdict(self)}).encode()

    @classmethod
    def decode(cls, value: bytes) -> Head:
        try:
            found = json.loads(value)
            if (version := found.pop("launchlink")) == FORMAT:
                return cls(**found)
        except (ValueError, KeyError, TypeError, AttributeError):
            raise ServiceError(_NOT_OURS) from None
        raise ServiceError(
            f"it has store format {version}, and this release reads {FORMAT}: upgrade"
        )


def encode(change: Change) -> Iterator[tuple[str, bytes | None]]:
    """Keys and their values. None deletes."""
    for (name, source), record in change.declarations.items():
        value = _DECLARATION.pack(record.revision) + record.stored() if record else None
        yield f"declarations/{name} {source}", value
    for name, engine in change.engines.items():
        if engine:
            yield f"engines/{name}", _ENGINE.pack(engine.sequence, engine.changed_at) + engine.full
        else:
            yield from {f"engines/{name}": None, LEASES + name: None}.items()


def decode(found: Mapping[str, Any], head: Head) -> Change:
    """From etcd's KeyValues. None stands for a key that was deleted."""
    declarations: dict[tuple[str, str], DeclarationRecord | None] = {}
    engines: dict[str, EngineRecord | None] = {}
    for key, stored in found.items():
        kind, _, name = key.partition("/")
        try:
            if kind == "declarations":
                name, _, source = name.partition(" ")
                declarations[name, source] = _declaration(stored.value) if stored else None
            elif kind == "engines":
                engines[name] = _engine(stored.value, head.epoch) if stored else None
        except (struct.error, DecodeError, InvalidInput):
            raise ServiceError(f"its key {key!r} is damaged") from None
    return Change(head.revision, declarations, engines)


def head_for(found: Mapping[str, Any]) -> Head:
    """Of a store that has none: it is new, or its operator deleted it to begin a new epoch."""
    if not all(key.startswith(("declarations/", "engines/", LEASES)) for key in found):
        raise ServiceError(_NOT_OURS)
    kept = decode(found, Head("", 0, 0))
    revisions = [record.revision for record in kept.declarations.values() if record]
    revisions += [engine.view.revision for engine in kept.engines.values() if engine]
    return Head("", max(revisions, default=0), 0)


def _declaration(value: bytes) -> DeclarationRecord:
    return DeclarationRecord.load(value[_DECLARATION.size :], *_DECLARATION.unpack_from(value))


def _engine(value: bytes, epoch: str) -> EngineRecord:
    return EngineRecord.load(value[_ENGINE.size :], epoch, *_ENGINE.unpack_from(value))
