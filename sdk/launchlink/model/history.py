"""What the service remembers of the past."""

from __future__ import annotations

from datetime import datetime
from typing import Any

from launchlink.model.declarations import Declaration
from launchlink.model.frozen import dataclass
from launchlink.model.phases import Phase
from launchlink.model.record_json import json_writer


@dataclass(frozen=True)
class DeclarationChange:
    """A source declared or withdrew."""

    name: str
    revision: int
    changed_at: datetime | None
    source: str
    caller: str
    """Whose token or certificate made the call."""
    declaration: Declaration | None
    """None if it was withdrawn."""
    replaced: Declaration | None = None
    replaced_revision: int = 0

    def to_json(self) -> dict[str, Any]:
        """As `launchlink history --json` prints it."""
        return {"entry": "declaration", **json_writer(DeclarationChange)(self)}


@dataclass(frozen=True)
class PastEngine:
    """An incarnation that is over. `client.get(name, revision=revision)` gives its last view."""

    name: str
    revision: int
    changed_at: datetime | None
    incarnation: str
    attached_revision: int
    phase: Phase
    reason: str
    kind: str
    version: str

    def to_json(self) -> dict[str, Any]:
        """As `launchlink history --json` prints it."""
        return {"entry": "engine", **json_writer(PastEngine)(self)}
