"""What vLLM's main process leaves for its children.

Nothing that they are handed could carry it: API servers build their config anew from the flags.
"""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from launchlink.model.resolution import Resolution
from launchlink.model.schema import FieldSpec
from launchlink.runtime.boot import Boot
from launchlink.runtime.workers.mailbox import pinned

_VARIABLE = "LAUNCHLINK_PARENT"
_FILE = "handover"


@dataclass(frozen=True)
class Handover:
    folder: str
    arguments: dict[str, Any]
    """What the launchers' declarations came to."""
    resolution: Resolution
    dp_size: int
    secrecy: Mapping[str, FieldSpec]
    engine: str = field(default_factory=lambda: os.environ["LAUNCHLINK_ENGINE"])
    process: int = field(default_factory=os.getpid)

    def leave(self, boot: Boot) -> None:
        boot.leave_for_children(_FILE, self)
        os.environ[_VARIABLE] = self.folder


def inherited() -> Handover | None:
    """That of the engine which this process belongs to."""
    folder = os.environ.get(_VARIABLE)
    found: Handover | None = pinned(Path(folder), _FILE) if folder else None
    return found if found and found.engine == os.environ.get("LAUNCHLINK_ENGINE") else None
