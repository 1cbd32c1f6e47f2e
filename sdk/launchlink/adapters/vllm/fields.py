"""vLLM's arguments as fields: where each one ends up in the built config, and its type."""

from __future__ import annotations

import dataclasses
import enum
import functools
import operator
import sys
import typing
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import torch
from vllm.config import VllmConfig

from launchlink.engine.adapting import passed, tunable
from launchlink.model.schema import FieldSpec
from launchlink.model.values import same, to_value

TUNABLE = tunable(__package__)

# SGLang's names for the same things, so that one declaration and one reader serve both engines.
ALIASES = {
    "page_size": "block_size",
    "context_length": "max_model_len",
    "tp_size": "tensor_parallel_size",
    "pp_size": "pipeline_parallel_size",
}
# Arguments that go by another name in the config. Any other is found by its own.
_RENAMED = {
    "kv_cache_dtype": "cache_config.cache_dtype",
    "attention_backend": "attention_config.backend",
    "scheduling_policy": "scheduler_config.policy",
    "mamba_backend": "mamba_config.backend",
}
# What only the engine decides.
_RESULTS = {
    "num_gpu_blocks": "cache_config.num_gpu_blocks",
    "effective_attention_block_size": "cache_config.effective_attention_block_size",
}
# Groups with fields of the same names as the arguments, and other meanings.
_NAMESAKES = {"speculative_config", "watermark_config", "kv_transfer_config", "profiler_config"}
_SHORT_FLAGS = {
    "-tp": "tensor_parallel_size",
    "-pp": "pipeline_parallel_size",
    "-q": "quantization",
}
_SHORT_FLAGS |= {"-dp": "data_parallel_size", "-dcp": "decode_context_parallel_size"}
_POSITIVE = (
    "block_size",
    "parallel_size",
    "max_num_seqs",
    "max_num_batched_tokens",
    "stream_interval",
)


def schema_of(args: Any) -> dict[str, FieldSpec]:
    schema = {key: FieldSpec("cache_config", None, pinned="vLLM decides it") for key in _RESULTS}
    for field in dataclasses.fields(args):
        key, path = field.name, _paths().get(field.name)
        names = tuple(member.name for member in _members(field.type))
        schema[key] = FieldSpec(
            namespace=(path.rpartition(".")[0] or "vllm_config") if path else "engine_args",
            annotation=str | None if names else field.type,
            remote=key in TUNABLE,
            choices=names,
            minimum=1 if key.endswith(_POSITIVE) else None,
            pinned="" if path else "it is not in vLLM's built config, so nothing could confirm it",
        )
    return schema | {alias: schema[key] for alias, key in ALIASES.items()}


def raw_of(args: Any) -> dict[str, Any]:
    given = {field.name: getattr(args, field.name) for field in dataclasses.fields(args)}
    return _aliased(dict.fromkeys(_RESULTS) | {key: _plain(value) for key, value in given.items()})


def explicit_fields(args: Any) -> set[str]:
    """Those on the command line, if that is vLLM's, and those off their defaults."""
    explicit = set()
    for field in dataclasses.fields(args):
        made = field.default_factory is not dataclasses.MISSING
        default = field.default_factory() if made else field.default  # type: ignore[operator]
        if not same(to_value(getattr(args, field.name)), to_value(default)):
            explicit.add(field.name)
    if {"vllm.entrypoints.launchers.launcher", "dynamo.vllm.args"} & sys.modules.keys():
        keys = [field.name for field in dataclasses.fields(args)]
        flags = {f"--{no}{key.replace('_', '-')}": key for key in keys for no in ("", "no-")}
        explicit |= passed(" ".join(sys.argv), flags | _SHORT_FLAGS)
    return set(_aliased(dict.fromkeys(explicit)))


def built(config: Any, keys: Collection[str], groups: tuple[str, ...] = ("",)) -> dict[str, Any]:
    """What the config holds for these fields, in these groups. Null where a group is off."""
    paths = {key: path for key, path in _paths().items() if key in keys and path.startswith(groups)}
    return _aliased({key: _plain(_follow(config, path)) for key, path in paths.items()})


def as_arguments(args: Any, fields: Mapping[str, Any]) -> dict[str, Any]:
    types = {field.name: field.type for field in dataclasses.fields(args)}
    arguments = {ALIASES.get(key, key): value for key, value in fields.items()}
    return {
        key: next((member for member in _members(types[key]) if member.name == value), value)
        for key, value in arguments.items()
        if key in types
    }


def _aliased(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {**fields, **{alias: fields[key] for alias, key in ALIASES.items() if key in fields}}


def _plain(value: Any) -> Any:
    """As it is spelled on the command line."""
    if isinstance(value, torch.dtype):
        return str(value).removeprefix("torch.")
    return value.name if isinstance(value, enum.Enum) and not isinstance(value, int) else value


def _follow(config: Any, path: str) -> Any:
    group, _, key = path.partition(".")
    value = operator.attrgetter(group)(config)
    return _follow(value, key) if key and value is not None else value


def _options(annotation: Any) -> Iterator[type]:
    return (kind for kind in (annotation, *typing.get_args(annotation)) if isinstance(kind, type))


def _members(annotation: Any) -> list[enum.Enum]:
    kinds = (kind for kind in _options(annotation) if isinstance(kind, enum.EnumMeta))
    return [member for kind in kinds if not issubclass(kind, int) for member in kind]  # type: ignore[attr-defined]


@functools.cache
def _paths() -> dict[str, str]:
    """The shallowest place for each name in the tree of config groups."""
    paths = _RENAMED | _RESULTS
    groups: list[tuple[str, Any]] = [("", VllmConfig)]
    for prefix, group in groups:
        for field in dataclasses.fields(group):
            paths.setdefault(field.name, prefix + field.name)
            inner = filter(dataclasses.is_dataclass, _options(field.type))
            if field.name not in _NAMESAKES and prefix.count(".") < 2:
                groups += [(f"{prefix}{field.name}.", kind) for kind in inner]
    return paths
