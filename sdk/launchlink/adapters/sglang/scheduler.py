"""What a scheduler really runs with, read off the scheduler itself."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Protocol

from launchlink.adapters import (
    CacheGroup,
    Capacity,
    Facts,
    FieldChange,
    Hashing,
    KvDescription,
    MetricsSource,
    Notice,
    NoticeCode,
    Reading,
    Server,
    Transfer,
)
from launchlink.adapters.sglang.facts import role_in
from launchlink.model.kv import dialable


class Scheduler(Protocol):
    """All that is read of SGLang's Scheduler."""

    page_size: int
    load_inquirer: Any
    max_running_requests: int
    max_prefill_tokens: int
    chunked_prefill_size: int | None
    disable_radix_cache: bool
    enable_fpm: bool
    _fpm_dp_rank: int
    tree_cache: Any
    tp_worker: Any
    model_config: Any
    kv_events_publisher: Any


def describe(scheduler: Scheduler) -> tuple[Facts, dict[str, FieldChange]]:
    """Its facts, and the fields that it has cut back."""
    reading = Reading()
    if kv := reading.fact("kv", partial(_kv, scheduler)):
        kv = replace(kv, hashing=reading.fact("hashing", partial(_hashing, scheduler.tree_cache)))
        with_events = partial(_with_events, kv, scheduler, reading.notices)
        kv = reading.fact("KV event socket", with_events, NoticeCode.NO_KV_EVENTS) or kv
    cuts = {key: reading.field(key, partial(read, scheduler)) for key, read in CUTBACKS.items()}
    facts = Facts(
        role=reading.fact("role", _role) or "",  # It can change while it runs.
        kv=kv,
        capacity=reading.fact("capacity", partial(_capacity, scheduler)),
        metrics=reading.fact("metrics", partial(_metrics, scheduler)) or (),
        server=reading.fact("bootstrap address", _bootstrap),
        transfer=reading.fact("transfer terms", partial(_transfer, scheduler)),
        notices=tuple(reading.notices),
    )
    return facts, {
        k: FieldChange("scheduler.cutback", v, cut=True) for k, v in cuts.items() if v is not None
    }


def _kv(scheduler: Scheduler) -> KvDescription:
    # Under decode context parallelism the cache's pages are wider than the physical ones, except
    # with a sliding window. The count of tokens that it gives routers is widened in the same cases.
    tree = scheduler.tree_cache
    return KvDescription(
        page_size=scheduler.page_size,
        event_block_size=tree.page_size,
        total_blocks=scheduler.load_inquirer.max_total_num_tokens // tree.page_size,
        dtype=str(scheduler.tp_worker.model_runner.kv_cache_dtype).removeprefix("torch."),
        bigram=is_bigram(tree),
        groups=(CacheGroup(0, "full", tree.page_size),),  # Its events follow only the tree's nodes.
    )


def _hashing(tree: Any) -> Hashing | None:
    from launchlink.adapters.sglang import versions

    if not (recorder := getattr(tree, "tree_core", tree).kv_events):  # It caches no prefix.
        return None
    return versions.hashing(tree.page_size, vars(recorder).get("dynamo_format", False))


def lora_keys(scheduler: Scheduler) -> dict[str, str]:
    if not _asked("enable_lora"):
        return {}
    loaded = scheduler.tp_worker.model_runner.lora_manager.lora_refs.values()
    return {lora.lora_name: lora.lora_id for lora in loaded}


def is_bigram(tree: Any) -> bool:
    """Not the same as speculating with EAGLE: a tree that holds Mamba states keeps plain keys."""
    if hasattr(tree, "tree_core"):
        return bool(tree.tree_core.is_eagle)
    # Older tree classes have this attribute only if they support bigrams.
    return bool(getattr(tree, "is_eagle", False))


def _capacity(scheduler: Scheduler) -> Capacity:
    from launchlink.adapters.sglang import versions

    capped = getattr(scheduler, "get_max_running_requests", None)  # From 1.0.
    return Capacity(
        context_length=scheduler.model_config.context_len,
        max_sequences=capped() if capped else scheduler.max_running_requests,
        max_batched_tokens=scheduler.max_prefill_tokens,
        dp_size=versions.dp_ranks(),
        role="",  # It is a fact of its own.
    )


def _role() -> str:
    return role_in(_asked("disaggregation_mode"))


def _bootstrap() -> Server | None:
    if _role() != "prefill":
        return None
    endpoint = dialable(f"tcp://{_asked('host')}:{_asked('disaggregation_bootstrap_port')}")
    return Server(bootstrap=endpoint.removeprefix("tcp://"))


def _transfer(scheduler: Scheduler) -> Transfer | None:
    from launchlink.adapters.sglang import transfer

    return transfer.of_scheduler(scheduler)


def _with_events(kv: KvDescription, scheduler: Scheduler, notices: list[Notice]) -> KvDescription:
    if not _asked("kv_events_config"):
        return kv
    from launchlink.adapters.sglang import events, versions

    def topic() -> str:
        """A storage backend can extend the configured one."""
        return str(scheduler.kv_events_publisher.kv_event_publisher._topic_bytes.decode())

    notices += events.notices(caches_prefixes=not scheduler.disable_radix_cache)
    return events.with_socket(kv, versions.place_of(scheduler), topic)


def _metrics(scheduler: Scheduler) -> tuple[MetricsSource, ...]:
    if not scheduler.enable_fpm:
        return ()
    rank = scheduler._fpm_dp_rank
    return (MetricsSource.bound(rank, f"{_asked('forward_pass_metrics_ipc_name')}.{rank}"),)


def _running_requests(scheduler: Scheduler) -> int | None:
    from sglang.srt.runtime_context import get_parallel

    asked, groups = _asked("max_running_requests"), get_parallel().attn_dp_size
    cut = asked and scheduler.max_running_requests < asked // groups
    return scheduler.max_running_requests * groups if cut else None


def _total_tokens(scheduler: Scheduler) -> int | None:
    if not (asked := _asked("max_total_tokens")):
        return None
    held: int = scheduler.tp_worker.model_runner.max_total_num_tokens
    # Rounding to whole pages does not count as a cut.
    return held if held + scheduler.page_size <= asked else None


def _chunked_prefill(scheduler: Scheduler) -> int | None:
    asked = _asked("chunked_prefill_size") or 0
    return -1 if asked > 0 and scheduler.chunked_prefill_size is None else None


def _radix_cache(scheduler: Scheduler) -> bool | None:
    return (not _asked("disable_radix_cache") and scheduler.disable_radix_cache) or None


# Fields that a scheduler cuts back by itself, with no override to show for it. Each function gives
# the value that it has cut the field to, or None.
CUTBACKS: dict[str, Callable[[Scheduler], object]] = {
    "max_running_requests": _running_requests,
    "max_total_tokens": _total_tokens,
    "chunked_prefill_size": _chunked_prefill,
    "disable_radix_cache": _radix_cache,
}


def _asked(key: str) -> Any:
    from sglang.srt.runtime_context import get_context

    return get_context().config_leaf(key)
