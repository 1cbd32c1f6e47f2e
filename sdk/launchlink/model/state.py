"""The part of a view that an engine reports."""

from __future__ import annotations

from dataclasses import dataclass

from launchlink.model.declarations import Declaration
from launchlink.model.kv import Capacity, KvDescription, MetricsSource
from launchlink.model.phases import Phase
from launchlink.model.resolution import Receipt

MAX_REASON = 4000


@dataclass(frozen=True)
class Node:
    """A process's place in an engine that may span several hosts."""

    rank: int = 0
    """0 for the leader, which takes the requests. Any other node is a follower."""
    count: int | None = 1
    """None where the engine does not tell a node how many there are."""
    rendezvous: str = ""
    """The address at which the nodes of one engine meet. Empty on a single node."""


@dataclass(frozen=True)
class Server:
    """Where others reach an engine."""

    bootstrap: str | None = None
    """Only on a prefill: the HOST:PORT at which a decode asks for its KV cache."""


@dataclass(frozen=True, kw_only=True)
class State:
    """What an engine says of itself, apart from its fields."""

    phase: Phase = Phase.RESOLVING
    reason: str = ""
    """Why it failed, stopped, is lost or is in standby."""
    not_ready_because: str = ""
    """Set if it is not expected to become ready, as after a failed warm-up. That ends a wait."""
    mode: str = "enforce"
    """Or "observe", in which the engine takes no declaration, and only reports."""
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
    notices: tuple[str, ...] = ()
    detached: bool = False
    """In standby, and hung up to be checkpointed."""
    launch_declaration: Declaration | None = None
    """What `launchlink run` handed to this engine alone. The service does not hold it."""
