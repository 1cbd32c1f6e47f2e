"""What the streams yield. msgspec decodes the engines' messages straight into these classes."""

from __future__ import annotations

from msgspec import Struct, field

BlockHash = int | bytes
"""As the engine sends it. It is bytes only where `kv.hashing.as_bytes` says so."""


class Event(Struct, kw_only=True, gc=False):
    engine: str = ""
    dp_rank: int = 0


class Stored(Event, tag="BlockStored", kw_only=True):
    """Blocks that entered the cache. Each follows the one before it, and the first `parent`."""

    hashes: list[BlockHash] = field(name="block_hashes")
    parent: BlockHash | None = field(name="parent_block_hash", default=None)
    tokens: list[int] = field(name="token_ids", default_factory=list)
    """Where `kv.bigram` is true, there is one more than the blocks hold."""
    block_size: int = 0
    """0 if the engine does not say, as for some offloaded blocks."""
    group: int | None = field(name="group_idx", default=None)
    """An index of `kv.groups`. None only if there are several, and the engine names none."""
    medium: str | None = None
    """GPU, CPU, DISK, EXTERNAL or STORAGE."""
    owner: str | None = field(name="ownership", default=None)
    """The storage backend that holds them, if it is not the engine itself."""
    lora: str | None = field(name="lora_name", default=None)


class Removed(Event, tag="BlockRemoved", kw_only=True):
    """Blocks that left the cache of this group and medium."""

    hashes: list[BlockHash] = field(name="block_hashes")
    group: int | None = field(name="group_idx", default=None)
    medium: str | None = None
    owner: str | None = field(name="ownership", default=None)


class Cleared(Event, tag="AllBlocksCleared", kw_only=True):
    """The rank flushed its cache, restarted or ended. Drop what you hold of it."""


class Gap(Event, tag="Gap", kw_only=True):
    """Batches were lost for good, so what you hold of this rank may be wrong."""

    first: int = 0
    last: int | None = None
    """The sequence numbers of the lost batches. None if it is not known whether any were lost."""
    reason: str = ""


class Unreadable(Gap, tag="Unreadable", kw_only=True):
    """A gap that lasts: the rank publishes nothing, or cannot be reached from here."""


KvEvent = Stored | Removed | Cleared | Gap


class Requests(Struct, gc=False):
    """Counts over some requests. Each `var_` is a variance."""

    num_prefill_requests: int = 0
    sum_prefill_tokens: int = 0
    var_prefill_length: float = 0.0
    sum_prefill_kv_tokens: int = 0
    num_decode_requests: int = 0
    sum_decode_kv_tokens: int = 0
    var_decode_kv_tokens: float = 0.0


class ForwardPass(Event, kw_only=True):
    """One step of a scheduler. An idle one sends a step with no `wall_time` each second."""

    version: int
    worker_id: str = ""
    wall_time: float
    """Seconds."""
    scheduled: Requests = field(name="scheduled_requests")
    queued: Requests = field(name="queued_requests")
