"""vLLM's arguments as fields: where each one ends up in the built config, and its type."""

from __future__ import annotations

import copy
import dataclasses
import enum
import functools
import itertools
import operator
import sys
import typing
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import torch
from vllm.config import VllmConfig
from vllm.utils.argparse_utils import FlexibleArgumentParser

from launchlink.adapters import Decision, FieldSpec, Reading
from launchlink.adapters.flags import passed, tunable
from launchlink.adapters.vllm import secrets
from launchlink.model.values import same, to_value

TUNABLE = tunable(__package__)
WEIGHT_VERSION = "weight_version"

# SGLang's names for the same things, so that one declaration and one reader serve both engines.
_ALIASES = {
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
_SPELLED_TWICE = {"attention_config", "compilation_config", "kernel_config", "mamba_config"}
_IGNORED = {"max_parallel_loading_workers": "vLLM accepts it, and ignores it"}
_UNCONFIRMED = "it is not in vLLM's built config, so nothing could confirm it"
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
    schema[WEIGHT_VERSION] = FieldSpec("engine_core", None, pinned="only a weight update sets it")
    for field in dataclasses.fields(args):
        key, path = field.name, _paths().get(field.name)
        names = tuple(member.name for member in _members(field.type))
        schema[key] = FieldSpec(
            namespace=(path.rpartition(".")[0] or "vllm_config") if path else "engine_args",
            annotation=str | None if names else field.type,
            remote=key in TUNABLE,
            choices=names,
            minimum=1 if key.endswith(_POSITIVE) else None,
            pinned=_IGNORED.get(key, "") if path else _UNCONFIRMED,
            free_form=secrets.free_form(key, field.type),
        )
    return schema | {alias: schema[key] for alias, key in _ALIASES.items()}


def raw_of(args: Any) -> dict[str, Any]:
    given = {field.name: getattr(args, field.name) for field in dataclasses.fields(args)}
    given |= {key: getattr(getattr(args, group), leaf) for key, group, leaf in _nested(args)}
    return aliased(
        dict.fromkeys([*_RESULTS, WEIGHT_VERSION])
        | {key: _plain(value) for key, value in given.items()}
    )


def explicit_fields(args: Any) -> set[str]:
    """The fields on vLLM's command line, and those that differ from their defaults."""
    explicit = {key for key, _, _ in _nested(args)}
    for field in dataclasses.fields(args):
        made = field.default_factory is not dataclasses.MISSING
        default = field.default_factory() if made else field.default  # type: ignore[operator]
        if not same(to_value(getattr(args, field.name)), to_value(default)):
            explicit.add(field.name)
    if {"vllm.entrypoints.launchers.launcher", "dynamo.vllm.args"} & sys.modules.keys():
        keys = [field.name for field in dataclasses.fields(args)]
        flags = {f"--{no}{key.replace('_', '-')}": key for key in keys for no in ("", "no-")}
        explicit |= passed(_command_line(), flags | _SHORT_FLAGS)
    return set(aliased(dict.fromkeys(explicit)))


def paths_of(keys: Collection[str]) -> dict[str, str]:
    """Where each of these fields is in the built config, if it is."""
    return {key: path for key, path in _paths().items() if key in keys}


def built(config: Any, paths: Mapping[str, str], reading: Reading) -> dict[str, Any]:
    """What the config holds for these fields. Null where a group is off."""
    read = functools.partial(_follow, config)
    return aliased({k: reading.field(k, functools.partial(read, p)) for k, p in paths.items()})


def as_arguments(args: Any, written: Sequence[tuple[str, Any]]) -> dict[str, Any]:
    types = {field.name: field.type for field in dataclasses.fields(args)}
    arguments = {_ALIASES.get(key, key): value for key, value in written}
    # vLLM refuses a field that is given both flat and nested, so the nested one is removed.
    for key, group, leaf in _nested(args):
        if key in arguments:
            option = arguments.setdefault(group, copy.copy(getattr(args, group)))
            setattr(option, leaf, getattr(_default_of(option.__class__), leaf))
    return {
        key: next((member for member in _members(types[key]) if member.name == value), value)
        for key, value in arguments.items()
        if key in types
    }


def second_names(decisions: Sequence[Decision]) -> list[Decision]:
    """What each declaration does to the other name of its field."""
    other = _ALIASES | {key: alias for alias, key in _ALIASES.items()}
    last = {
        frozenset({key, other[key]}): (f"{source} (as {key})", {other[key]: value})
        for source, decided in decisions
        for key, value in decided.items()
        if key in other
    }
    return list(last.values())


def _nested(args: Any) -> Iterator[tuple[str, str, str]]:
    """Arguments that the operator gave inside their group, as in `--attention-config.backend`."""
    arguments = {field.name for field in dataclasses.fields(args)}
    for key, path in _paths().items():
        group, _, leaf = path.partition(".")
        option = getattr(args, group) if {key, group} <= arguments and leaf else None
        if dataclasses.is_dataclass(option) and "." not in leaf and group in _SPELLED_TWICE:
            default = getattr(_default_of(option.__class__), leaf)
            if not same(to_value(getattr(option, leaf)), to_value(default)):
                yield key, group, leaf


@functools.cache
def _default_of(group: Any) -> Any:
    return group()


def _command_line() -> str:
    """With the flags of its --config file."""
    words = list(sys.argv)
    for flag, path in itertools.pairwise(sys.argv):
        if flag == "--config":
            words += FlexibleArgumentParser().load_config_file(path)
    return " ".join(words)


def aliased(fields: Mapping[str, Any]) -> dict[str, Any]:
    """With the second name of each field that has one."""
    return {**fields, **{alias: fields[key] for alias, key in _ALIASES.items() if key in fields}}


def _plain(value: Any) -> Any:
    """As it is spelled on the command line."""
    if isinstance(value, torch.dtype):
        return str(value).removeprefix("torch.")
    return value.name if isinstance(value, enum.Enum) and not isinstance(value, int) else value


def _follow(config: Any, path: str) -> Any:
    group, _, key = path.partition(".")
    value = operator.attrgetter(group)(config)
    return _follow(value, key) if key and value is not None else _plain(value)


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
