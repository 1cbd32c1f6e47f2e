"""What KV publishers and routers need to know of an engine."""

from __future__ import annotations

import ipaddress
from collections.abc import Callable
from dataclasses import dataclass

from launchlink.model.errors import InvalidInput

_WILDCARDS = ("*", "0.0.0.0", "::")


@dataclass(frozen=True)
class EventSource:
    """Where one data-parallel rank publishes its KV events."""

    dp_rank: int
    endpoint: str
    topic: str = ""
    replay_endpoint: str | None = None
    local_only: bool = False

    def __post_init__(self) -> None:
        _check_counts(self, 0, "dp_rank")
        _check_text(self, "endpoint", "topic", "replay_endpoint")
        _check_dialable(self.endpoint)
        if self.replay_endpoint is not None:
            _check_dialable(self.replay_endpoint)


@dataclass(frozen=True)
class MetricsSource:
    """Where one data-parallel rank publishes its forward-pass metrics."""

    dp_rank: int
    endpoint: str
    local_only: bool = False

    def __post_init__(self) -> None:
        _check_counts(self, 0, "dp_rank")
        _check_dialable(self.endpoint)


@dataclass(frozen=True)
class KvDescription:
    page_size: int
    """Tokens in one physical page."""
    event_block_size: int
    """Tokens in one block of an event. Routers hash by this."""
    total_blocks: int | None
    """Event blocks that each rank holds. None only in a plan."""
    dtype: str | None
    """None only in a plan."""
    bigram: bool = False
    sources: tuple[EventSource, ...] = ()

    def __post_init__(self) -> None:
        _check_counts(self, 1, "page_size", "event_block_size")
        _check_text(self, "dtype")
        if self.total_blocks is not None:
            _check_counts(self, 0, "total_blocks")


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


def dialable(endpoint: str, own_host: Callable[[], str]) -> str:
    """The endpoint to connect to, for a socket that was bound at this one."""
    if not endpoint.startswith("tcp://"):
        return endpoint
    host, port = split_tcp(endpoint)
    host = own_host() if host in _WILDCARDS else host
    return f"tcp://[{host}]:{port}" if ":" in host else f"tcp://{host}:{port}"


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
