"""The installed SGLang's fields: their types and limits, and which ones the operator passed."""

from __future__ import annotations

import argparse
import functools
import re
import typing
from typing import Any

import msgspec
from sglang.srt.arg_groups.arg_utils import Arg, namespace_of

from launchlink.adapters import FieldSpec
from launchlink.adapters.flags import flags_in, passed, tunable
from launchlink.adapters.sglang import secrets
from launchlink.model.values import same, to_value

TUNABLE = tunable(__package__)

# SGLang states no ranges. Numbers are not negative, except in these and where the default is.
_SIGNED = {"chunked_prefill_size", "expert_distribution_recorder_buffer_size"}
_SIGNED |= {"default_priority_value", "mamba_max_states_per_path"}
_POSITIVE = re.compile(
    r"(page|tp|dp|pp|ep|cp|dcp)_size|attn_(cp|dp)_size|nnodes|context_length|stream_interval"
    r"|max_(running_requests|total_tokens|prefill_tokens)|(de)?tokenizer_worker_num"
    r"|decode_log_interval"
)
_IGNORED = {"num_continuous_decode_steps", "triton_attention_reduce_in_fp32"}
_FRACTIONS = {"mem_fraction_static", "swa_full_tokens_ratio", "hicache_host_memory_fraction"}


def schema_of(record_type: type) -> dict[str, FieldSpec]:
    namespaces = namespace_of(record_type)
    schema = {}
    for key, (annotation, arg, default) in _described(record_type).items():
        signed = key in _SIGNED or (isinstance(default, int | float) and default < 0)
        late = arg.no_cli and not arg.choices
        schema[key] = FieldSpec(
            namespaces[key],
            annotation,
            remote=key in TUNABLE,
            choices=tuple(arg.choices or ()),
            late_choices=functools.partial(_late_choices, record_type, key) if late else None,
            minimum=None if signed else 1 if _POSITIVE.fullmatch(key) else 0,
            maximum=1 if key in _FRACTIONS else None,
            pinned=_why_not(key, arg),
            free_form=secrets.free_form(key, annotation),
        )
    return schema


def _why_not(key: str, arg: Any) -> str:
    if key == "enable_shared_experts_attn_tp" and (arg.help or "").startswith("Deprecated"):
        return "SGLang ignores it for most models; declare shared_experts_tp_size"
    return "SGLang accepts it, and ignores it" if key in _IGNORED else ""


def _late_choices(record_type: type, key: str) -> tuple[Any, ...]:
    actions = (action for action in _actions(record_type) if action.dest == key)
    return tuple(sorted({choice for action in actions for choice in action.choices or ()}, key=str))


def explicit_fields(record: Any) -> set[str]:
    """The fields that its command line or `Engine` call names, and those that a program has set."""
    defaults = {key: default for key, (_, _, default) in _described(record.__class__).items()}
    command = record.launch_command or ""
    if command.startswith("Engine("):
        defaults["log_level"] = "error"  # If the call has none, SGLang adds this one at its end.
        call = command.removesuffix(", log_level='error')")
        named = defaults.keys() & re.findall(r"(?:^Engine\(|, )(\w+)=", call)
    else:
        named = flagged(record.__class__, command) if command else set()
    return named | {
        key
        for key, default in defaults.items()
        if not key.startswith("_")
        and (value := getattr(record, key)) is not default
        and not same(to_value(value), to_value(default))
    }


def flagged(record_type: type, command: str) -> set[str]:
    """The fields that this command line names, in any spelling that SGLang's parser takes."""
    flags = {
        flag: key
        for key, (_, arg, _) in _described(record_type).items()
        for flag in (arg.cli_name or f"--{key.replace('_', '-')}", *(arg.aliases or ()))
        if not arg.no_cli
    }
    # Only the parser knows the others, and building it would cost every boot 30 ms.
    if not flags.keys() >= set(flags_in(command)):
        flags = {flag: each.dest for each in _actions(record_type) for flag in each.option_strings}
    return passed(command, flags) & _described(record_type).keys()


@functools.cache
def _actions(record_type: Any) -> list[argparse.Action]:
    """The flags of SGLang's parser. It can take seconds to build the first one in a process."""
    parser = argparse.ArgumentParser()
    record_type.add_cli_args(parser)
    return parser._actions


@functools.cache
def _described(record_type: type) -> dict[str, tuple[Any, Any, Any]]:
    """Each field's type, SGLang's metadata for it, and its default."""
    described = {}
    for field in msgspec.structs.fields(record_type):
        annotated = typing.get_origin(field.type) is typing.Annotated
        annotation, *extras = typing.get_args(field.type) if annotated else [field.type]
        arg = next((extra for extra in extras if isinstance(extra, Arg)), Arg())
        made = field.default_factory is not msgspec.NODEFAULT
        described[field.name] = annotation, arg, field.default_factory() if made else field.default
    return described
