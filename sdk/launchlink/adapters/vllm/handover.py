"""What vLLM's main process leaves for its children.

Nothing that they are handed could carry it: API servers build their config anew from the flags.
"""

from __future__ import annotations

import os
import pickle
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from launchlink.model.resolution import Resolution

_VARIABLE = "LAUNCHLINK_PARENT"


@dataclass(frozen=True)
class Handover:
    folder: str
    arguments: dict[str, Any]
    """What the launchers' declarations came to."""
    resolution: Resolution
    dp_size: int
    engine: str = field(default_factory=lambda: os.environ["LAUNCHLINK_ENGINE"])
    process: int = field(default_factory=os.getpid)

    def leave(self) -> None:
        path = Path(self.folder, "handover")  # The folder is private, and goes when the boot ends.
        path.write_bytes(pickle.dumps(self))
        os.environ[_VARIABLE] = str(path)


def inherited() -> Handover | None:
    """That of the engine which this process belongs to."""
    try:
        found: Handover = pickle.loads(Path(os.environ[_VARIABLE]).read_bytes())
    except (KeyError, FileNotFoundError):
        return None
    return found if found.engine == os.environ.get("LAUNCHLINK_ENGINE") else None
