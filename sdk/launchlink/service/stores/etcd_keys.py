"""What is kept in etcd. Under the prefix:

head                      JSON. Every transaction compares it, and writes it anew.
declarations/NAME SOURCE  The revision in 8 bytes, then a launchlink.v1.Declaration.
views/NAME                The sequence, the time and the size of the packed changes in 20 bytes,
                          then those changes, then a launchlink.v1.GetResponse with the summary.
fields/NAME               The packed fields.
history/declarations/REVISION NAME, history/engines/REVISION NAME
                          The time in 8 bytes, then a launchlink.v1.ListHistoryResponse.
history/views/REVISION NAME
                          A gzipped launchlink.v1.GetPastResponse.
leases/NAME               Empty. It hangs on the etcd lease of the replica that hears the engine.
replicas/ID               "starting" or "serving". It hangs on that replica's etcd lease.

A declaration, a summary and an entry of the history are each followed by a launchlink.v1.Charge.
Format 1 had, in place of a view and its fields:

engines/NAME              The sequence and the time in 16 bytes, then a launchlink.v1.GetResponse.
"""

from __future__ import annotations

import contextlib
import json
import secrets
import struct
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from google.protobuf.message import DecodeError

from launchlink.model.errors import ServiceError
from launchlink.service.state.history import Kind, Past, Place
from launchlink.service.state.records import Change, DeclarationRecord, EngineRecord, split_format_1

FORMAT = 2
HEAD = "head"
FIELDS = "fields/"
_HISTORY = "history/"
PAST_VIEWS = "history/views/"
LEASES = "leases/"
REPLICAS = "replicas/"
OLD_VIEWS = "engines/"
_DECLARATIONS = "declarations/"
_VIEWS = "views/"

# Each time that this much has been written, etcd is compacted up to the time before. So
# between once and twice this much of its old revisions is kept. A large store waits for a quarter
# of its size, so that a replica can read it whole before a busy writer has that revision dropped.
COMPACT_AFTER = 32 << 20
_OVERHEAD = 200  # What etcd adds to each key and value.

_NOT_OURS = "that prefix holds another program's keys"
_DECLARATION = struct.Struct("!Q")
_VIEW = struct.Struct("!QdI")
_TIME = struct.Struct("!d")
_OLD_VIEW = struct.Struct("!Qd")


def _new_step() -> str:
    return secrets.token_hex(8)


@dataclass(frozen=True)
class Head:
    epoch: str
    revision: int
    cluster: int
    """A snapshot that is restored as another cluster begins a new epoch."""
    step: str = field(default_factory=_new_step)
    """Tells apart two histories that reached the same revision."""
    mark: int = 0
    """The revision of etcd's own up to which the next compaction goes."""
    written: int = 0
    """Bytes since then."""

    def next(
        self,
        revision: int,
        writes: Mapping[str, bytes | None],
        now: int,
        beside: int = 0,
        held: int = 0,
    ) -> Head:
        """`now` is etcd's own revision. `beside` counts keys that were written with no head.
        `held` is the size of the records.
        """
        sizes = (len(key) + len(value or "") + _OVERHEAD for key, value in writes.items())
        written = self.written + sum(sizes) + (2 + beside) * _OVERHEAD
        mark, written = (
            (now, 0) if written > max(COMPACT_AFTER, held // 4) else (self.mark, written)
        )
        return replace(self, revision=revision, step=_new_step(), mark=mark, written=written)

    def encode(self) -> bytes:
        return json.dumps({"launchlink": FORMAT, **asdict(self)}).encode()

    @classmethod
    def decode(cls, value: bytes) -> Head:
        try:
            found = json.loads(value)
            if (version := found.pop("launchlink")) in (1, FORMAT):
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
        yield f"{_DECLARATIONS}{name} {source}", value
    for name, engine in change.engines.items():
        if engine:
            sizes = _VIEW.pack(engine.sequence, engine.changed_at, len(engine.changes))
            yield _VIEWS + name, sizes + engine.changes + engine.stored()
        else:
            yield from {_VIEWS + name: None, LEASES + name: None}.items()
    for name, packed in change.fields.items():
        yield FIELDS + name, packed or None
    for place, past in change.history.items():
        yield entry_key(place), _TIME.pack(past.at) + past.entry if past else None
        if place.kind is Kind.ENGINES:
            yield past_view_key(place.revision, place.name), past.view if past else None


def entry_key(place: Place) -> str:
    return f"{_HISTORY}{place.kind.value}/{place.revision:020} {place.name}"


def past_view_key(revision: int, name: str) -> str:
    return f"{PAST_VIEWS}{revision:020} {name}"


def entry_in(value: bytes) -> bytes:
    return value[_TIME.size :]


def decode(found: Mapping[str, Any], head: Head) -> Change:
    """From etcd's KeyValues. None stands for a key that was deleted."""
    declarations: dict[tuple[str, str], DeclarationRecord | None] = {}
    engines: dict[str, EngineRecord | None] = {}
    fields: dict[str, bytes] = {}
    history: dict[Place, Past | None] = {}
    for key, stored in found.items():
        name = key.partition("/")[2]
        with _reading(key):
            if key.startswith(_DECLARATIONS):
                name, _, source = name.partition(" ")
                declarations[name, source] = _declaration(stored.value) if stored else None
            elif key.startswith(_VIEWS):
                engines[name] = _engine(stored.value, head.epoch) if stored else None
            elif key.startswith(FIELDS):
                fields[name] = stored.value if stored else b""
            elif key.startswith(_HISTORY) and not key.startswith(PAST_VIEWS):
                history[_place(name)] = _past(stored.value) if stored else None
    return Change(head.revision, declarations, engines, fields, history)


def from_format_1(found: Mapping[str, Any]) -> dict[str, Change]:
    """For each key of the old form, what takes its place."""
    changes = {}
    for key in (key for key in found if key.startswith(OLD_VIEWS)):
        name, value = key.removeprefix(OLD_VIEWS), found[key].value
        with _reading(key):
            sequence, changed_at = _OLD_VIEW.unpack_from(value)
            summary, fields = split_format_1(value[_OLD_VIEW.size :])
            engine = EngineRecord.load(summary, b"", "", sequence, changed_at)
        changes[key] = Change(engine.view().revision, {}, {name: engine}, {name: fields})
    return changes


def last_revision(found: Mapping[str, Any]) -> int:
    """Of the records among these keys, in a store that has no head."""
    ours = (_DECLARATIONS, _VIEWS, OLD_VIEWS, _HISTORY, LEASES, REPLICAS)
    if not all(key.startswith(ours) for key in found):
        raise ServiceError(_NOT_OURS)
    kept = decode(found, Head("", 0, 0))
    revisions = [record.revision for record in kept.declarations.values() if record]
    revisions += [engine.view().revision for engine in kept.engines.values() if engine]
    revisions += [change.revision for change in from_format_1(found).values()]
    revisions += [place.revision for place in kept.history]
    return max(revisions, default=0)


@contextlib.contextmanager
def _reading(key: str) -> Iterator[None]:
    try:
        yield
    except (struct.error, DecodeError, ValueError):
        raise ServiceError(f"its key {key!r} is damaged") from None


def _declaration(value: bytes) -> DeclarationRecord:
    return DeclarationRecord.load(value[_DECLARATION.size :], *_DECLARATION.unpack_from(value))


def _engine(value: bytes, epoch: str) -> EngineRecord:
    sequence, changed_at, size = _VIEW.unpack_from(value)
    changes, summary = value[_VIEW.size : _VIEW.size + size], value[_VIEW.size + size :]
    return EngineRecord.load(summary, changes, epoch, sequence, changed_at)


def _place(key: str) -> Place:
    kind, _, key = key.partition("/")
    revision, _, name = key.partition(" ")
    return Place(Kind(kind), int(revision), name)


def _past(value: bytes) -> Past:
    return Past.indexed(entry_in(value), *_TIME.unpack_from(value))
