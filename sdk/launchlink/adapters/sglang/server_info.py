"""A view of an SGLang that has no plugin, from its `/server_info`. This needs no SGLang."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from launchlink.adapters import Answer, FieldSpec, KvDescription
from launchlink.adapters.flags import passed
from launchlink.adapters.sglang.facts import facts_in
from launchlink.adapters.sglang.secrets import free_form

# The rest of the document is its resolved arguments.
_NOT_FIELDS = """
    internal_states version launch_command kv_events startup_time frontend status
    max_total_num_tokens max_req_input_len max_req_len hicache_object_layout
    prefill_answers_alone supports_inline_system
    supports_mistral_common_thinking
""".split()  # noqa: SIM905


def read(document: Mapping[str, Any]) -> Answer | None:
    """None if the document is not SGLang's."""
    if not {"model_path", "page_size", "version"} <= document.keys():
        return None
    # SGLang masks some fields whether or not they are set.
    fields = {k: v for k, v in document.items() if k not in _NOT_FIELDS and v != "<redacted>"}
    command = str(document.get("launch_command") or "")
    return Answer(
        str(document["version"]),
        fields,
        replace(facts_in(fields, auto_dtype="auto"), kv=_kv(document)),
        {k: FieldSpec("", None, free_form=free_form(k, type(v))) for k, v in fields.items()},
        command.split(),
        passed(command, {f"--{key.replace('_', '-')}": key for key in fields}),
        unchecked=(
            "its variables, hashing, event sockets and cache layout, which of its rules set a "
            "field, and what its schedulers changed",
        ),
    )


def _kv(document: Mapping[str, Any]) -> KvDescription | None:
    """Under speculation or decode context parallelism, its blocks depend on the model."""
    if document.get("speculative_algorithm") or document.get("dcp_size", 1) > 1:
        return None
    size, tokens = document["page_size"], document.get("max_total_num_tokens")
    return KvDescription(size, size, tokens and tokens // size, None)
