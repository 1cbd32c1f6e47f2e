"""What any of an engine's processes can tell its boot."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from launchlink.engine.mailbox import post
from launchlink.engine.ranks import Rank
from launchlink.model.errors import LaunchlinkError
from launchlink.model.resolution import Entry, Origin
from launchlink.model.secrets import Redactor


@dataclass(frozen=True)
class Crash:
    reason: str


class Relay:
    """Made in the child. Only the folder's path travels there: records get dumped to files."""

    def __init__(self, folder: str) -> None:
        self.folder = Path(folder)
        self.redactor = Redactor()

    def override(self, source: str, fields: Mapping[str, object]) -> None:
        post(self.folder, Entry(source, self.redactor.fields(fields), Origin.RUNTIME))

    def describe(self, rank: Rank) -> None:
        post(self.folder, rank)

    def crashed(self, error: BaseException) -> None:
        post(self.folder, Crash(self.redactor.message(reason_for(error))))


def reason_for(error: BaseException) -> str:
    ours = isinstance(error, LaunchlinkError)
    return str(error) if ours else f"{type(error).__name__}: {error}".removesuffix(": ")
