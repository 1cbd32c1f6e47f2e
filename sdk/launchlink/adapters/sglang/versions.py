"""Where the supported versions of SGLang differ. Their raw reads are in `raw_reads`."""

from __future__ import annotations

from typing import Any

from sglang.srt import runtime_context


def dp_ranks() -> int:
    parallel = runtime_context.get_parallel()
    # In 0.5.21, dp_size counts attention-DP ranks too.
    counted_apart = hasattr(runtime_context, "num_dp_ranks_of")
    return int(parallel.num_dp_ranks if counted_apart else parallel.dp_size)


def binds(kv_events_config: Any) -> bool:
    """Whether the event socket listens. SGLang decides this inline, with no function to ask."""
    stated = vars(kv_events_config).get("bind")  # From 0.5.23.
    marks = ("*", "::", "0.0.0.0", "ipc://")
    return any(mark in kv_events_config.endpoint for mark in marks) if stated is None else stated
