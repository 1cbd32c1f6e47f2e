"""What vLLM's workers hold. Under most executors each changes its own copy of the config."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from launchlink.adapters.vllm import fields
from launchlink.model.values import Value, same, to_value

# The groups that a core settles for the whole engine. Its parallel_config is its own.
SETTLED = ("model_config.", "cache_config.", "scheduler_config.", "attention_config.")
# The fields that vLLM's own cores and workers are known to change as they start.
LATE = """
    block_size page_size kv_cache_dtype enable_prefix_caching enable_extensible_kv_cache
    kv_cache_memory_bytes mamba_block_size num_gpu_blocks effective_attention_block_size dtype
    max_model_len context_length enable_chunked_prefill cp_kv_cache_interleave_size
    disable_custom_all_reduce weight_version
""".split()  # noqa: SIM905

BACKEND = "backend in use"


def paths(keys: Collection[str]) -> dict[str, str]:
    """Where each field is that is worth reading again once the workers are up."""
    found = fields.paths_of(keys).items()
    return {key: path for key, path in found if path.startswith(SETTLED) or key in fields.TUNABLE}


def question(paths: Mapping[str, str]) -> Callable[[Any], dict[str, Any]]:
    """A function that reads a worker's config, for `collective_rpc`.

    It is pickled by value, since a worker under Ray may lack launchlink. It must not raise, since
    that would leave the other workers' answers unread. So it skips any value that is not plain
    data.
    """

    def answer(worker: Any) -> dict[str, Any]:
        import enum

        held = {}
        for key, path in paths.items():
            value = worker
            for name in ("vllm_config", *path.split(".")):
                value = getattr(value, name, ...)
            if isinstance(value, enum.Enum):
                value = value.value if isinstance(value, int) else value.name
            elif type(value).__name__ == "dtype":
                value = str(value).removeprefix("torch.")
            items = value if isinstance(value, list) else [value]
            if all(type(item) in (type(None), bool, int, float, str) for item in items):
                held[key] = value
        return held | attention_backend(worker)

    def attention_backend(worker: Any) -> dict[str, str]:
        """The attention backend that NIXL would name in its handshake."""
        try:
            from vllm.distributed.kv_transfer.kv_connector.utils import get_current_attn_backends

            config = worker.vllm_config
            if config.kv_transfer_config and config.compilation_config.static_forward_context:
                return {backend_key: get_current_attn_backends(config)[0].get_name()}
        except Exception:  # The term is then left out.
            return {}
        return {}

    backend_key = BACKEND
    return answer


def changed(answers: Sequence[Mapping[str, Any]], before: Mapping[str, Value]) -> dict[str, Value]:
    """What any worker holds in place of the resolved value."""
    held = (
        (key, to_value(value))
        for answer in answers
        for key, value in answer.items()
        if key != BACKEND
    )
    return fields.aliased({key: value for key, value in held if not same(value, before[key])})
