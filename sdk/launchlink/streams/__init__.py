"""KV events, block hashes and forward-pass metrics, alike for every engine.

It needs the extra `events`: pip install 'launchlink[events]'.
"""

from launchlink.streams.decoding import forward_pass_metrics, kv_events
from launchlink.streams.events import (
    BlockHash,
    Cleared,
    ForwardPass,
    Gap,
    KvEvent,
    Removed,
    Requests,
    Stored,
    Unreadable,
)
from launchlink.streams.hashes import block_hashes

__all__ = [
    "BlockHash",
    "Cleared",
    "ForwardPass",
    "Gap",
    "KvEvent",
    "Removed",
    "Requests",
    "Stored",
    "Unreadable",
    "block_hashes",
    "forward_pass_metrics",
    "kv_events",
]
