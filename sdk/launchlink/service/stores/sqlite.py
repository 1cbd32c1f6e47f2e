"""The SQLite store."""

from __future__ import annotations

import asyncio
import contextlib
import os
import sqlite3
import time
from collections.abc import AsyncIterator, Collection
from itertools import chain
from pathlib import Path

from google.protobuf.message import DecodeError

from launchlink.model.errors import InvalidInput, ServiceError
from launchlink.service.locks import try_lock
from launchlink.service.mirror import Mirror
from launchlink.service.records import Change, DeclarationRecord, EngineRecord, new_epoch

_APPLICATION_ID = int.from_bytes(b"lnlk", "big")
FORMAT = 1

_SCHEMA = f"""
BEGIN;
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT};
CREATE TABLE store (epoch TEXT NOT NULL, revision INTEGER NOT NULL);
CREATE TABLE declarations (
    name TEXT, source TEXT, revision INTEGER NOT NULL,
    declaration BLOB NOT NULL,  -- launchlink.v1.Declaration
    PRIMARY KEY (name, source)
);
CREATE TABLE engines (
    name TEXT PRIMARY KEY, sequence INTEGER NOT NULL, changed_at REAL NOT NULL,
    view BLOB NOT NULL  -- launchlink.v1.GetResponse
);
"""


class SqliteStore:
    """It has one service, so the mirror is always current."""

    def __init__(self, path: Path) -> None:
        self.path = path.resolve()

    def __str__(self) -> str:
        return str(self.path)

    @contextlib.asynccontextmanager
    async def open(self, mirror: Mirror) -> AsyncIterator[None]:
        self._mirror = mirror
        with contextlib.ExitStack() as opened:
            try:
                self._connect(opened)
                self._epoch, revision = self._db.execute("SELECT * FROM store").fetchone()
                if not self._is_latest(revision):
                    self._epoch = new_epoch()
                    with self._db:
                        self._db.execute("UPDATE store SET epoch = ?", [self._epoch])
            except (OSError, sqlite3.Error) as error:
                raise ServiceError(f"cannot open {self} as a launchlink store: {error}") from None
            mirror.load(self._epoch, self._load(revision))
            self._witness(revision)
            yield

    async def commit(self, change: Change | None) -> bool:
        if change:
            await asyncio.to_thread(self._write, change)
            self._mirror.apply(change)
        return True

    async def catch_up(self) -> None:
        pass

    async def claim(self, names: Collection[str]) -> None:
        pass

    def _connect(self, opened: contextlib.ExitStack) -> None:
        path = self.path
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not path.exists():
            path.touch(mode=0o600)
        self._db = sqlite3.connect(path, check_same_thread=False)
        opened.callback(self._db.close)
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

    def _witness(self, revision: int) -> None:
        """Notes in the lock file how far the store got, so that an older copy of it shows."""
        with contextlib.suppress(OSError):  # At worst the next start begins a new epoch.
            os.pwrite(self._lock, f"{self._epoch} {revision:20} {time.time():20.0f}".encode(), 0)

    def _is_latest(self, revision: int) -> bool:
        try:
            epoch, reached, noted = os.pread(self._lock, 100, 0).decode().split()
            # If the lock file was restored along with the store, it is newer than it says.
            original = os.fstat(self._lock).st_ctime < float(noted) + 2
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
        if version != FORMAT:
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
                name: EngineRecord.load(body, self._epoch, sequence, at)
                for name, sequence, at, body in self._db.execute("SELECT * FROM engines")
            }
        except (sqlite3.Error, DecodeError, InvalidInput) as error:
            raise ServiceError(f"the store {self.path} is damaged: {error}") from None
        return Change(revision, declarations, engines)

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
                rows = []
                for name, engine in change.engines.items():
                    if engine:
                        rows.append((name, engine.sequence, engine.changed_at, engine.full))
                    else:
                        execute("DELETE FROM engines WHERE name = ?", [name])
                if rows:  # In one statement, since each must win the GIL back from the event loop.
                    marks = ", ".join(["(?, ?, ?, ?)"] * len(rows))
                    execute(f"REPLACE INTO engines VALUES {marks}", [*chain(*rows)])
        except sqlite3.Error as error:
            raise ServiceError(f"the service cannot write to its store: {error}") from None
        self._witness(change.revision)
