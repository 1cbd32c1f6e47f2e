"""Where an engine is: among its nodes, for those who call it, and for its peers."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import field
from typing import Any

from launchlink.model.frozen import dataclass
from launchlink.model.values import same_record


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
    """Where requests go, and what they can ask for."""

    url: str | None = None
    """None if this process has no port, as on a follower, or has one for each rank."""
    rank_urls: tuple[str, ...] = ()
    """In place of `url`, if each of `capacity.dp_ranks` has a server of its own."""
    models: tuple[str, ...] = ()
    """The names under which it serves its model."""
    loras: tuple[str, ...] = ()
    """The names of the LoRA adapters that are loaded now."""
    weight_version: str | None = None
    bootstrap: str | None = None
    """Only on a prefill: the HOST:PORT at which a decode asks for its KV cache."""


@dataclass(frozen=True)
class Transfer:
    """What two engines must agree on to pass a KV cache, by the engine's own handshake."""

    connector: str
    terms: Mapping[str, Any] = field(default_factory=dict)
    """Each must be equal on both sides, if both have it."""
    announces: tuple[str, ...] = ()
    """The keys of the message with which a prefill of this version introduces itself."""
    strict: bool = False
    """As a decode, it fails on a key that is not in its own `announces`."""

    __eq__ = same_record
