"""The part of a view that an engine reports."""

from __future__ import annotations

from launchlink.model.declarations import Declaration
from launchlink.model.facts import Facts
from launchlink.model.frozen import dataclass
from launchlink.model.phases import Phase
from launchlink.model.resolution import Receipt

MAX_REASON = 4000


@dataclass(frozen=True, kw_only=True)
class State(Facts):
    """What an engine says of itself, apart from its fields."""

    phase: Phase = Phase.RESOLVING
    reason: str = ""
    """Why it failed, stopped, is lost or is in standby."""
    not_ready_because: str = ""
    """Set if it is not expected to become ready, as after a failed warm-up. That ends a wait."""
    mode: str = "enforce"
    """Or "observe", in which the engine takes no declaration, and only reports. A view that
    was made without the plugin has "outside"."""
    kind: str = ""
    version: str = ""
    host: str = ""
    receipts: tuple[Receipt, ...] = ()
    detached: bool = False
    """In standby, and hung up to be checkpointed."""
    launch_declaration: Declaration | None = None
    """What `start` or `run` handed to this engine alone. The service does not hold it."""
