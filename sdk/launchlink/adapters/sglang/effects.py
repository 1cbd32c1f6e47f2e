"""What a field's value comes to in SGLang: in another spelling, or by way of another field."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from typing import TYPE_CHECKING, Any

from launchlink.adapters.spelling import only_spelled_out
from launchlink.model.values import Value

if TYPE_CHECKING:
    from launchlink.adapters import Decision

# Choices that SGLang carries out and then rewrites, each with what the field may hold afterwards.
_REWRITTEN: dict[tuple[str, str], tuple[Value, ...]] = {
    ("speculative_algorithm", "nextn"): ("EAGLE", "FROZEN_KV_MTP"),
    ("disaggregation_transfer_backend", "mooncake_tcp"): ("mooncake",),  # It sets MC_FORCE_TCP.
    ("kv_cache_dtype", "bf16"): ("bfloat16",),  # For models with sparse attention.
    ("moe_runner_backend", "megamoe"): ("auto",),  # It sets moe_a2a_backend.
    ("quantization", "unquant"): (None,),
    ("speculative_draft_model_quantization", "unquant"): (None,),
    # Only releases before 1.0 have the rest.
    ("enable_flashinfer_allreduce_fusion", "true"): (False,),  # It sets the fusion's backend.
    ("keep_mm_feature_on_device", "true"): (False,),  # It sets mm_feature_transport.
    ("moe_a2a_backend", "ascend_tp"): ("none",),
    ("tool_call_parser", "glm45"): ("glm",),
    ("tool_call_parser", "qwen25"): ("qwen",),
    **{
        (f"{phase}attention_backend", old): (new,)
        for phase in ("", "prefill_", "decode_", "speculative_draft_")
        for old, new in [("compressed", "dsv4"), ("tokenspeed_mla", "cutedsl_mla")]
    },
    ("prefill_attention_backend", "tokenspeed_mla"): ("trtllm_mla",),
}
# Under attention DP, these flags are for the engine, and SGLang holds one rank's share.
_SHARED_OUT = ("chunked_prefill_size", "schedule_conservativeness")

# Flags that SGLang copies into cuda_graph_config and never reads again, each with its place there.
_GRAPH_FLAGS = {
    "cuda_graph_backend_decode": ("decode", "backend"),
    "cuda_graph_backend_prefill": ("prefill", "backend"),
    "cuda_graph_bs_decode": ("decode", "bs"),
    "cuda_graph_bs_prefill": ("prefill", "bs"),
    "cuda_graph_max_bs_decode": ("decode", "max_bs"),
    "cuda_graph_max_bs_prefill": ("prefill", "max_bs"),
    "cuda_graph_max_seq_len_prefill": ("prefill", "max_seq_len"),
    "cuda_graph_prefill_max_context": ("prefill", "max_context_size"),
    "cuda_graph_tc_compiler": ("prefill", "tc_compiler"),
    "disable_decode_cuda_graph": ("decode", "disabled"),
    "disable_prefill_cuda_graph": ("prefill", "disabled"),
}
# Fields that apply to prefill or decode unless that phase has a field of its own.
_FALLBACKS = {
    "attention_backend": ("prefill_attention_backend", "decode_attention_backend"),
    "linear_attn_backend": ("linear_attn_prefill_backend", "linear_attn_decode_backend"),
}


def respells(source: str, key: str, before: Value, after: Value) -> bool:
    if key in _SHARED_OUT:
        return source == "_handle_data_parallelism"
    return after in rewritten(key, before) or only_spelled_out(key, before, after)


def rewritten(key: str, value: object) -> tuple[Value, ...]:
    """What SGLang may write in place of this choice. For most choices, nothing."""
    return _REWRITTEN.get((key, str(value).lower()), ())


def folded(held: Callable[[str], Any], record: Any) -> list[Decision]:
    """What takes effect in place of each field that is set, and is not itself what SGLang uses."""

    def value(key: str) -> Any:
        return held(key) if key in record.__struct_fields__ else None

    given = vars(record).get("_cuda_graph_config_locked", ())
    found = [*_graphs(value, given), *_fallbacks(value)]
    return [(source, {key: now}) for source, key, now in found if now != value(key)]


def _graphs(
    value: Callable[[str], Any], given: Collection[tuple[str, str]]
) -> Iterator[tuple[str, str, Any]]:
    for key, (phase, name) in _GRAPH_FLAGS.items():
        if value(key) is None or not value("cuda_graph_config"):  # A dummy model has none.
            continue
        graphs = getattr(value("cuda_graph_config"), phase)
        if name == "disabled":
            now = graphs.backend == "disabled"
        elif name != "backend" and graphs.backend == "disabled":
            now = None
        elif name == "max_bs" and (phase, "bs") in given:  # The list alone says what is captured.
            now = max(graphs.bs, default=None)
        else:
            now = getattr(graphs, name)
        yield "cuda_graph_config", key, now


def _fallbacks(value: Callable[[str], Any]) -> Iterator[tuple[str, str, Any]]:
    for key, phases in _FALLBACKS.items():
        used = {value(phase) or value(key) for phase in phases}
        if value(key) not in used:
            yield " and ".join(phases), key, used.pop() if len(used) == 1 else None
