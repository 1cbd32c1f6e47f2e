"""The SQLite store."""

from __future__ import annotations

import asyncio
import contextlib
import os
import sqlite3
import time
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError

from launchlink.model.errors import InvalidInput, ServiceError
from launchlink.service.locks import try_lock
from launchlink.service.state.history import Kind, Past, Place
from launchlink.service.state.mirror import Mirror
from launchlink.service.state.records import (
    Change,
    DeclarationRecord,
    EngineRecord,
    new_epoch,
    split_format_1,
)
from launchlink.service.telemetry.metrics import Metrics

_APPLICATION_ID = int.from_bytes(b"lnlk", "big")
FORMAT = 2

_FIELDS = """CREATE TABLE fields (
    name TEXT PRIMARY KEY,
    packed BLOB NOT NULL  -- launchlink.v1.SessionRequest.fields
)"""
_SCHEMA = f"""
BEGIN;
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT};
CREATE TABLE store (epoch TEXT NOT NULL, revision INTEGER NOT NULL);
CREATE TABLE declarations (
    name TEXT, source TEXT, revision INTEGER NOT NULL,
    declaration BLOB NOT NULL,  -- launchlink.v1.Declaration, then a launchlink.v1.Charge
    PRIMARY KEY (name, source)
);
CREATE TABLE engines (
    name TEXT PRIMARY KEY, sequence INTEGER NOT NULL, changed_at REAL NOT NULL,
    view BLOB NOT NULL,  -- launchlink.v1.GetResponse, with a summary, then a Charge
    changes BLOB NOT NULL  -- launchlink.v1.SessionRequest.changes
);
{_FIELDS};
"""
_HISTORY = """CREATE TABLE IF NOT EXISTS history (
    kind TEXT, revision INTEGER, name TEXT, at REAL NOT NULL,
    entry BLOB NOT NULL,  -- launchlink.v1.ListHistoryResponse, then a Charge
    view BLOB NOT NULL,  -- launchlink.v1.GetPastResponse, gzipped
    PRIMARY KEY (kind, revision, name)
)"""


class SqliteStore:
    """It has one service, so the mirror is always current."""

    def __init__(self, path: Path) -> None:
        self.path = path.resolve()

    def __str__(self) -> str:
        return str(self.path)

    @contextlib.asynccontextmanager
    async def open(self, mirror: Mirror, metrics: Metrics) -> AsyncIterator[None]:
        self._mirror = mirror
        self._busy = asyncio.Lock()  # No read sees a change that the mirror lacks.
        with contextlib.ExitStack() as opened:
            try:
                touched = self._connect(opened)
                self._epoch, revision = self._db.execute("SELECT * FROM store").fetchone()
                if not self._is_latest(revision, touched):
                    self._epoch = new_epoch()
                    with self._db:
                        self._db.execute("UPDATE store SET epoch = ?", [self._epoch])
            except (OSError, sqlite3.Error, DecodeError) as error:
                raise ServiceError(f"cannot open {self} as a launchlink store: {error}") from None
            mirror.load(self._epoch, self._load(revision))
            self._witness(revision)
            try:
                yield
            finally:
                self._db.close()  # Which writes to the file.
                self._witness(mirror.registry.revision)

    async def commit(self, change: Change | None) -> bool:
        if change:
            async with self._busy:
                await asyncio.to_thread(self._write, change)
                self._mirror.apply(change)
        return True

    async def catch_up(self) -> None:
        pass

    async def read_fields(self, names: Collection[str]) -> Mapping[str, bytes]:
        return dict(await self._ask(f"SELECT * FROM fields WHERE name IN {_marks(names)}", *names))

    async def read_entries(self, places: Collection[Place]) -> Mapping[Place, bytes]:
        rows = await self._ask(
            f"SELECT kind, revision, name, entry FROM history WHERE {_any_of(places)}",
            *_keys(places),
        )
        return {Place(Kind(kind), revision, name): entry for kind, revision, name, entry in rows}

    async def read_past_view(self, name: str, revision: int) -> bytes:
        query = "SELECT view FROM history WHERE kind = ? AND revision = ? AND name = ?"
        rows = await self._ask(query, Kind.ENGINES.value, revision, name)
        return rows[0][0] if rows else b""

    async def purge(self) -> None:
        await self._ask("VACUUM")
        await self._ask("PRAGMA wal_checkpoint(TRUNCATE)")
        self._witness(self._mirror.registry.revision)

    async def _ask(self, query: str, *values: object) -> list[Any]:
        """Not on a thread, which a caller that hangs up would leave running."""
        async with self._busy:
            try:
                with self._db:
                    return self._db.execute(query, values).fetchall()
            except sqlite3.Error as error:
                raise ServiceError(f"the service cannot use its store: {error}") from None

    async def claim(self, heard: Collection[str], lost: Collection[str]) -> None:
        pass

    def _connect(self, opened: contextlib.ExitStack) -> float:
        """Gives the time at which the file had last been written or replaced."""
        path = self.path
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not path.exists():
            path.touch(mode=0o600)
        touched = path.stat().st_ctime
        self._db = sqlite3.connect(path, check_same_thread=False)
        opened.callback(self._db.close)
        # Statement journals, sorts and VACUUM would each need a writable temporary folder.
        self._db.execute("PRAGMA temp_store = MEMORY")
        self._is_new()  # Refuses a stranger's file before anything is put beside it.
        if not (lock := try_lock(path.with_name(f"{path.name}.lock"))):
            raise ServiceError(f"another service is using the store {path}")
        self._lock = opened.enter_context(lock).fileno()
        self._db.execute("PRAGMA journal_mode = WAL")
        self._db.execute("PRAGMA synchronous = FULL")
        self._db.execute("PRAGMA secure_delete = OFF")  # Some builds zero each replaced view.
        if self._is_new():
            self._db.executescript(_SCHEMA)
            self._db.execute("INSERT INTO store VALUES (?, 0)", [new_epoch()])
            self._db.commit()
        elif self._db.execute("PRAGMA user_version").fetchone() == (1,):
            self._migrate()
        self._db.execute(_HISTORY)
        return touched

    def _migrate(self) -> None:
        """From format 1, in one transaction."""
        execute = self._db.execute
        with self._db:
            execute("BEGIN")
            execute("ALTER TABLE engines ADD COLUMN changes BLOB NOT NULL DEFAULT x''")
            execute(_FIELDS)
            for (name,) in execute("SELECT name FROM engines").fetchall():
                (full,) = execute("SELECT view FROM engines WHERE name = ?", [name]).fetchone()
                summary, fields = split_format_1(full)
                execute("UPDATE engines SET view = ? WHERE name = ?", [summary, name])
                execute("INSERT INTO fields VALUES (?, ?)", [name, fields])
            execute(f"PRAGMA user_version = {FORMAT}")

    def _witness(self, revision: int) -> None:
        """Notes in the lock file how far the store got, so that an older copy of it shows."""
        with contextlib.suppress(OSError):  # At worst the next start begins a new epoch.
            os.pwrite(self._lock, f"{self._epoch} {revision:20} {time.time():20.0f}".encode(), 0)

    def _is_latest(self, revision: int, touched: float) -> bool:
        try:
            epoch, reached, noted = os.pread(self._lock, 100, 0).decode().split()
            # If the lock file was restored along with the store, both are newer than it says.
            original = min(os.fstat(self._lock).st_ctime, touched) < float(noted) + 2
            return original and epoch == self._epoch and int(reached) <= revision
        except ValueError:
            return False

    def _is_new(self) -> bool:
        owner, version, tables = self._db.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master)"
            " FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        # SQLite takes a file of one byte for an empty one.
        if (owner, version, tables) == (0, 0, 0) and self.path.stat().st_size != 1:
            return True
        if owner != _APPLICATION_ID:
            raise ServiceError(f"{self.path} is not a launchlink store, but another program's")
        if version not in (1, FORMAT):
            raise ServiceError(
                f"{self.path} has store format {version}, and this release reads {FORMAT}: upgrade"
            )
        return False

    def _load(self, revision: int) -> Change:
        """Everything, as one change to an empty service."""
        try:
            declarations = {
                (name, source): DeclarationRecord.load(body, written)
                for name, source, written, body in self._db.execute("SELECT * FROM declarations")
            }
            engines = {
                name: EngineRecord.load(body, changes, self._epoch, sequence, at)
                for name, sequence, at, body, changes in self._db.execute("SELECT * FROM engines")
            }
            history = {
                Place(Kind(kind), written, name): Past.indexed(entry, at)
                for kind, written, name, at, entry in self._db.execute(
                    "SELECT kind, revision, name, at, entry FROM history"
                )
            }
        except (sqlite3.Error, DecodeError, InvalidInput) as error:
            raise ServiceError(f"the store {self.path} is damaged: {error}") from None
        return Change(revision, declarations, engines, history=history)

    def _write(self, change: Change) -> None:
        """Returns once all of the change is on disk, or raises with none of it written."""
        execute = self._db.execute
        try:
            with self._db:
                execute("UPDATE store SET revision = ?", [change.revision])
                for key, record in change.declarations.items():
                    execute("DELETE FROM declarations WHERE name = ? AND source = ?", key)
                    if record:
                        row = (*key, record.revision, record.stored())
                        execute("INSERT INTO declarations VALUES (?, ?, ?, ?)", row)
                views = {
                    name: (e.sequence, e.changed_at, e.stored(), e.changes) if e else None
                    for name, e in change.engines.items()
                }
                self._replace("engines", views)
                self._replace("fields", {n: [p] if p else None for n, p in change.fields.items()})
                if dropped := [place for place, past in change.history.items() if not past]:
                    execute(f"DELETE FROM history WHERE {_any_of(dropped)}", _keys(dropped))
                if added := [
                    (*_keys([place]), past.at, past.entry, past.view)
                    for place, past in change.history.items()
                    if past
                ]:
                    self._db.executemany("REPLACE INTO history VALUES (?, ?, ?, ?, ?, ?)", added)
        except sqlite3.Error as error:
            raise ServiceError(f"the service cannot write to its store: {error}") from None
        self._witness(change.revision)

    def _replace(self, table: str, rows: Mapping[str, Sequence[object] | None]) -> None:
        """In one statement for all, since each must win the GIL back from the event loop."""
        if gone := [name for name, row in rows.items() if not row]:
            self._db.execute(f"DELETE FROM {table} WHERE name IN {_marks(gone)}", gone)
        if kept := [(name, *row) for name, row in rows.items() if row]:
            marks = ", ".join(map(_marks, kept))
            self._db.execute(f"REPLACE INTO {table} VALUES {marks}", [*chain(*kept)])


def _marks(values: Collection[object]) -> str:
    return f"({', '.join('?' * len(values))})"


def _any_of(places: Collection[Place]) -> str:
    return " OR ".join(["(kind = ? AND revision = ? AND name = ?)"] * len(places))


def _keys(places: Collection[Place]) -> list[object]:
    return [part for kind, revision, name in places for part in (kind.value, revision, name)]
