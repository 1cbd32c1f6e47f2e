"""What any of an engine's processes can tell its boot."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from launchlink.model.errors import LaunchlinkError
from launchlink.model.resolution import Entry, Origin
from launchlink.model.schema import FieldSpec
from launchlink.model.secrets import Redactor
from launchlink.runtime.workers.mailbox import post
from launchlink.runtime.workers.ranks import Rank


@dataclass(frozen=True)
class Crash:
    reason: str


@dataclass(frozen=True)
class Gone:
    rank: int


class Listening:
    """The engine's front end has opened its port."""


class Relay:
    """Made in the child. Only the folder's path travels there: records get dumped to files."""

    def __init__(self, folder: str, schema: Mapping[str, FieldSpec] | None = None) -> None:
        """One that passes on fields needs the schema, or the boot's `secrecy`."""
        self.folder = Path(folder)
        self.redactor = Redactor(schema)
        self.redactor.learn(os.environ)

    def override(self, source: str, fields: Mapping[str, object]) -> None:
        post(self.folder, Entry(source, self.redactor.fields(fields), Origin.RUNTIME))

    def describe(self, rank: Rank) -> None:
        post(self.folder, rank)

    def gone(self) -> None:
        post(self.folder, Gone(os.getpid()), create=False)

    def listening(self) -> None:
        post(self.folder, Listening())

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """The main process only learns that a child failed. This tells it why."""
        try:
            yield
        except Exception as error:
            post(self.folder, Crash(self.redactor.message(reason_for(error))), create=False)
            raise


def reason_for(error: BaseException) -> str:
    ours = isinstance(error, LaunchlinkError)
    return str(error) if ours else f"{type(error).__name__}: {error}".removesuffix(": ")
