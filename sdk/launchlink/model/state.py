"""The part of a view that an engine reports."""

from __future__ import annotations

from dataclasses import dataclass

from launchlink.model.declarations import Declaration
from launchlink.model.kv import Capacity, KvDescription, MetricsSource
from launchlink.model.phases import Phase
from launchlink.model.places import Node, Server, Transfer
from launchlink.model.resolution import Receipt

MAX_REASON = 4000


@dataclass(frozen=True, kw_only=True)
class State:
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
    kv: KvDescription | None = None
    """None until the engine's numbers are final, and after it has ended."""
    metrics: tuple[MetricsSource, ...] = ()
    capacity: Capacity | None = None
    node: Node | None = None
    """None until it has resolved."""
    server: Server | None = None
    """None until it is ready, and after it has ended."""
    transfer: Transfer | None = None
    """Only if it sends its KV cache to other engines, or receives theirs."""
    notices: tuple[str, ...] = ()
    detached: bool = False
    """In standby, and hung up to be checkpointed."""
    launch_declaration: Declaration | None = None
    """What `start` or `run` handed to this engine alone. The service does not hold it."""

    @property
    def is_follower(self) -> bool:
        """Whether it is a node that takes no request itself."""
        return bool(self.node and self.node.rank)
