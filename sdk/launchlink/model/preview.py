"""What a declaration would meet and change."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from launchlink.model.frozen import dataclass
from launchlink.model.precedence import Clash
from launchlink.model.record_json import json_writer
from launchlink.model.view import Pending


@dataclass(frozen=True)
class Effect:
    """What it would mean for one live engine."""

    name: str
    too_late: bool
    """It needs `next_start`, because of this engine."""
    pending: tuple[Pending, ...]
    """What a restart would then change."""
    rejected: Mapping[str, str]
    """What this engine would reject: the reason, by field or feature."""


@dataclass(frozen=True)
class Preview:
    """What `declare` would do."""

    clashes: tuple[Clash, ...]
    rejected: Mapping[str, str]
    """What every known engine would reject: the reason, by field or feature."""
    effects: tuple[Effect, ...]

    def to_json(self) -> dict[str, Any]:
        """As `launchlink declare --dry-run --json` prints it."""
        return json_writer(Preview)(self)
