"""A process's place in an engine of several nodes or data-parallel ranks."""

from __future__ import annotations

from typing import Any, NamedTuple

from launchlink.adapters import Node


class Place(NamedTuple):
    """A core cannot tell this itself: with a dense model, each believes that it is alone."""

    dp_size: int
    dp_ranks: tuple[int, ...]
    """Under external load balancing, those that this node's requests reach."""
    cores: int
    workers: int
    """Only on a node that has no core, since the core of its rank is on another."""


def place_of(parallel: Any, ports: int) -> Place:
    """`ports` is how many ranks vLLM's supervisor runs from this one on, if it does."""
    if parallel.node_rank_within_dp:
        return Place(parallel.data_parallel_size, (), 0, parallel.local_world_size)
    first, cores = parallel.data_parallel_rank, ports or parallel.data_parallel_size_local
    own = range(first, first + cores) if parallel.local_engines_only else ()
    return Place(parallel.data_parallel_size, tuple(own), cores, 0)


def node_of(parallel: Any, headless: bool) -> Node:
    """Only a headless node is a follower. Under external load balancing, each rank has a leader."""
    if parallel.nnodes > 1:
        group = f"/{parallel.data_parallel_rank}" if parallel.local_engines_only else ""
        rendezvous = f"{parallel.master_addr}:{parallel.master_port}{group}"
        return Node(max(parallel.node_rank, 1) if headless else 0, parallel.nnodes, rendezvous)
    all_here = parallel.data_parallel_size_local == parallel.data_parallel_size
    if not headless and (all_here or parallel.local_engines_only):
        return Node()
    # These nodes have no numbers, so a follower goes by its first rank.
    rendezvous = f"{parallel.data_parallel_master_ip}:{parallel.data_parallel_rpc_port}"
    return Node(max(parallel.data_parallel_rank, 1) if headless else 0, None, rendezvous)
