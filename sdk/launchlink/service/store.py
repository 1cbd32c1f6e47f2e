"""The SQLite store."""

from __future__ import annotations

import contextlib
import secrets
import sqlite3
from pathlib import Path

from google.protobuf.message import DecodeError

from launchlink.model.errors import ServiceError
from launchlink.service.locks import try_lock
from launchlink.service.records import Change, DeclarationRecord, EngineRecord
from launchlink.wire.declarations import decode_declaration, encode_declaration
from launchlink.wire.v1 import declaration_pb2, service_pb2

APPLICATION_ID = int.from_bytes(b"lnlk", "big")
FORMAT = 1

_SCHEMA = f"""
BEGIN;
PRAGMA application_id = {APPLICATION_ID};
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


class Store:
    def __init__(self, path: Path) -> None:
        self.path = path = path.resolve()
        with contextlib.ExitStack() as opened:
            try:
                path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                if not path.exists():
                    path.touch(mode=0o600)
                self._db = sqlite3.connect(path, check_same_thread=False)
                opened.callback(self._db.close)
                self._is_new()  # Refuses a stranger's file before anything is put beside it.
                if not (lock := try_lock(path.with_name(f"{path.name}.lock"))):
                    raise ServiceError(f"another service is using the store {path}")
                opened.enter_context(lock)
                self._db.execute("PRAGMA journal_mode = WAL")
                self._db.execute("PRAGMA synchronous = FULL")
                if self._is_new():
                    self._db.executescript(_SCHEMA)
                    self._db.execute("INSERT INTO store VALUES (?, 0)", [secrets.token_hex(8)])
                    self._db.commit()
                self.epoch: str = self._db.execute("SELECT epoch FROM store").fetchone()[0]
            except (OSError, sqlite3.Error) as error:
                raise ServiceError(f"cannot open {path} as a launchlink store: {error}") from None
            self.close = opened.pop_all().close

    def _is_new(self) -> bool:
        owner, version, tables = self._db.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master)"
            " FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        # SQLite takes a file of one byte for an empty one.
        if (owner, version, tables) == (0, 0, 0) and self.path.stat().st_size != 1:
            return True
        if owner != APPLICATION_ID:
            raise ServiceError(f"{self.path} is not a launchlink store, but another program's")
        if version != FORMAT:
            raise ServiceError(
                f"{self.path} has store format {version}, and this release reads {FORMAT}: upgrade"
            )
        return False

    def load(self) -> Change:
        """Everything, as one change to an empty service."""
        try:
            declarations = {
                (name, source): DeclarationRecord(
                    decode_declaration(declaration_pb2.Declaration.FromString(body)), revision
                )
                for name, source, revision, body in self._db.execute("SELECT * FROM declarations")
            }
            engines = {
                name: EngineRecord.of(service_pb2.GetResponse.FromString(body).view, sequence, at)
                for name, sequence, at, body in self._db.execute("SELECT * FROM engines")
            }
            (revision,) = self._db.execute("SELECT revision FROM store").fetchone()
        except (sqlite3.Error, DecodeError) as error:
            raise ServiceError(f"the store {self.path} is damaged: {error}") from None
        return Change(revision, declarations, engines)

    def commit(self, change: Change) -> None:
        """Returns once all of the change is on disk, or raises with none of it written."""
        execute = self._db.execute
        try:
            with self._db:
                execute("UPDATE store SET revision = ?", [change.revision])
                for key, record in change.declarations.items():
                    execute("DELETE FROM declarations WHERE name = ? AND source = ?", key)
                    if record:
                        body = encode_declaration(record.declaration).SerializeToString()
                        row = (*key, record.revision, body)
                        execute("INSERT INTO declarations VALUES (?, ?, ?, ?)", row)
                for name, engine in change.engines.items():
                    execute("DELETE FROM engines WHERE name = ?", [name])
                    if engine:
                        values = (name, engine.sequence, engine.changed_at, engine.full)
                        execute("INSERT INTO engines VALUES (?, ?, ?, ?)", values)
        except sqlite3.Error as error:
            raise ServiceError(f"the service cannot write to its store: {error}") from None
