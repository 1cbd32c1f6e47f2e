"""What KV publishers and routers need to know of an engine."""

from __future__ import annotations

import ipaddress
import re
from collections.abc import Callable
from typing import Any

from launchlink.model.errors import InvalidInput
from launchlink.model.frozen import dataclass

_WILDCARDS = ("*", "0.0.0.0", "::")
THIS_HOST = "engine.invalid"
"""Stands for a wildcard until the engine's address is known. In a plan it never is."""


@dataclass(frozen=True)
class EventSource:
    """Where one data-parallel rank publishes its KV events."""

    dp_rank: int
    endpoint: str
    topic: str = ""
    replay_endpoint: str | None = None
    local_only: bool = False
    format: str = ""
    """Whose keys the events have: the engine's kind, with a suffix for a variant."""
    replay_batches: int = 0
    """How many of the latest batches can be replayed, if that is known."""
    replay_omits_topic: bool = False

    def __post_init__(self) -> None:
        _check_counts(self, 0, "dp_rank", "replay_batches")
        _check_text(self, "endpoint", "topic", "replay_endpoint", "format")
        _check_dialable(self.endpoint)
        if self.replay_endpoint is not None:
            _check_dialable(self.replay_endpoint)

    @classmethod
    def bound(
        cls, dp_rank: int, endpoint: str, topic: str = "", replay: str | None = None, **rest: Any
    ) -> EventSource:
        """For an adapter: from the endpoints as the engine bound them, wildcards and all."""
        endpoint = dialable(endpoint)
        if not replay or replay.startswith("inproc://"):
            replay, rest = None, {**rest, "replay_batches": 0}
        local = is_local_only(endpoint)
        return cls(dp_rank, endpoint, topic, replay and dialable(replay), local, **rest)


@dataclass(frozen=True)
class MetricsSource:
    """Where one data-parallel rank publishes its forward-pass metrics."""

    dp_rank: int
    endpoint: str
    local_only: bool = False

    def __post_init__(self) -> None:
        _check_counts(self, 0, "dp_rank")
        _check_dialable(self.endpoint)

    @classmethod
    def bound(cls, dp_rank: int, endpoint: str) -> MetricsSource:
        """For an adapter: from the endpoint as the engine bound it, wildcard and all."""
        return cls(dp_rank, dialable(endpoint), is_local_only(endpoint))


@dataclass(frozen=True)
class LoraKey:
    """What stands for a loaded LoRA adapter in a hash."""

    name: str
    key: str


@dataclass(frozen=True)
class Hashing:
    """Everything that decides the hash of a block, apart from the request."""

    scheme: str
    """The kind of engine whose formula applies."""
    algorithm: str
    unit: int
    """Tokens in one link of the chain. A larger block has the hash of its last link."""
    seed: str | None = None
    """Empty if the scheme has none. None if the engine drew a random one, which it keeps secret."""
    lookahead: int = 0
    """How many of the tokens that follow a link are hashed with it."""
    as_bytes: bool = False
    """Events carry whole digests, and not 64-bit integers."""
    namespaces: tuple[str, ...] = ()
    """Which of "lora" and "salt" are mixed into each hash after the chain is computed."""
    lora_keys: tuple[LoraKey, ...] = ()

    def __post_init__(self) -> None:
        _check_counts(self, 1, "unit")
        _check_counts(self, 0, "lookahead")
        _check_text(self, "scheme", "algorithm", "seed")


@dataclass(frozen=True)
class CacheGroup:
    """Layers that share one kind of cache. A hybrid model has several groups."""

    index: int
    kind: str
    """Such as "full", "mla", "sliding_window" or "mamba"."""
    block_size: int

    def __post_init__(self) -> None:
        _check_counts(self, 0, "index")
        _check_counts(self, 1, "block_size")


@dataclass(frozen=True)
class KvDescription:
    """An engine's KV cache, and its events."""

    page_size: int
    """Tokens in one physical page."""
    event_block_size: int
    """Tokens in one block of an event, for the group that routers follow."""
    total_blocks: int | None
    """Event blocks that each rank holds. None only in a plan."""
    dtype: str | None
    """None only in a plan."""
    bigram: bool = False
    sources: tuple[EventSource, ...] = ()
    hashing: Hashing | None = None
    groups: tuple[CacheGroup, ...] = ()
    outbound: tuple[EventSource, ...] = ()
    """Ranks that connect out to a subscriber. Each endpoint is that subscriber's own."""

    def __post_init__(self) -> None:
        _check_counts(self, 1, "page_size", "event_block_size")
        _check_text(self, "dtype")
        if self.total_blocks is not None:
            _check_counts(self, 0, "total_blocks")

    @property
    def main_group(self) -> int:
        """The index of the group that routers follow: full attention, if there is any."""
        alike = [group for group in self.groups if group.block_size == self.event_block_size]
        full = [group for group in alike if group.kind in ("full", "mla", "sink_full")]
        return next((group.index for group in full or alike), 0)


@dataclass(frozen=True)
class Capacity:
    """What a router registers for an engine."""

    context_length: int
    max_sequences: int
    """For each rank."""
    max_batched_tokens: int
    dp_size: int = 1
    """Ranks of the whole engine, on all of its nodes."""
    role: str = "aggregated"
    dp_ranks: tuple[int, ...] = ()
    """The ranks that its requests reach, under external load balancing. Empty if they reach all."""

    def __post_init__(self) -> None:
        _check_counts(self, 1, "context_length", "max_sequences", "max_batched_tokens", "dp_size")
        if not all(type(rank) is int and 0 <= rank < self.dp_size for rank in self.dp_ranks):
            raise InvalidInput(f"dp_ranks must be from 0 to {self.dp_size - 1}: {self.dp_ranks}")


def dialable(endpoint: str) -> str:
    """The endpoint to connect to, for a socket that was bound at this one."""
    scheme, _, address = endpoint.partition("://")
    if scheme not in ("tcp", "http", "https", "grpc", "grpcs"):
        return endpoint
    host, port = split_tcp(f"tcp://{address}")
    return f"{scheme}://{_bracketed(THIS_HOST if host in _WILDCARDS else host)}:{port}"


def at_host(address: str, own_host: Callable[[], str]) -> str:
    """An endpoint or a HOST:PORT, with the engine's own address in place of THIS_HOST."""
    if not (match := re.fullmatch(rf"(\w+://|){re.escape(THIS_HOST)}(:\d+)", address)):
        return address
    if (host := own_host()) in _WILDCARDS:
        raise InvalidInput("the engine does not know its host's address")
    return match[1] + _bracketed(host) + match[2]


def _bracketed(host: str) -> str:
    return f"[{host}]" if ":" in host else host


def is_local_only(endpoint: str) -> bool:
    return not endpoint.startswith("tcp://") or is_loopback(split_tcp(endpoint)[0])


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def split_tcp(endpoint: str) -> tuple[str, int]:
    host, _, port = endpoint.removeprefix("tcp://").rpartition(":")
    if not (host and port.isdecimal() and len(port) <= 5 and 1 <= int(port) <= 65535):
        raise InvalidInput(f"{endpoint} cannot be dialled: it needs a port from 1 to 65535")
    return host.strip("[]"), int(port)


def _check_dialable(endpoint: str) -> None:
    if not endpoint.startswith(("tcp://", "ipc://")):
        raise InvalidInput(f"{endpoint} cannot be dialled from another process")
    if endpoint.startswith("tcp://") and split_tcp(endpoint)[0] in _WILDCARDS:
        raise InvalidInput(f"{endpoint} cannot be dialled: its host is a wildcard")


def _check_text(holder: object, *names: str) -> None:
    for name in names:
        if not isinstance(text := getattr(holder, name), str | None):
            raise InvalidInput(f"{name} must be text, not a {type(text).__name__}")


def _check_counts(holder: object, least: int, *names: str) -> None:
    for name in names:
        count = getattr(holder, name)
        if type(count) is not int or not least <= count < 2**32:
            raise InvalidInput(f"{name} must be an integer from {least} to 2^32, not {count!r}")
