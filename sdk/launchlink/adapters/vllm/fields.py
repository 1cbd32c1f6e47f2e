"""vLLM's arguments as fields: where each one ends up in the built config, and its type."""

from __future__ import annotations

import copy
import dataclasses
import enum
import functools
import itertools
import operator
import os
import re
import sys
import typing
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import torch
from vllm.config import VllmConfig
from vllm.engine.arg_utils import EngineArgs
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
# Switches that leave no field in the config, each with the group that is there only if it is on.
_SWITCHES = {"enable_lora": "lora_config"}
# What only the engine decides.
_RESULTS = {
    "num_gpu_blocks": "cache_config.num_gpu_blocks",
    "effective_attention_block_size": "cache_config.effective_attention_block_size",
}
# Groups with fields of the same names as the arguments, and other meanings.
_NAMESAKES = {"speculative_config", "watermark_config", "kv_transfer_config", "profiler_config"}
# Arguments that the constructor of EngineArgs fills in, each with the one that it goes by.
_FILLED_FROM = {
    "aux_output_config": "enable_return_routed_experts",
    "enable_lora": "enable_tower_connector_lora",
    "quantization_config": "quantization",
}
# What the class LLM passes where its caller gives nothing.
_LLM_DEFAULTS = {"disable_log_stats": True, "renderer_num_workers": 1}
_IGNORED = {"max_parallel_loading_workers": "vLLM accepts it, and ignores it"}
_UNCONFIRMED = "it is not in vLLM's built config, so nothing could confirm it"
# The programs that take all arguments from their flags: `vllm`, its modules, and Dynamo's worker.
_COMMAND = re.compile(r"(^|/)vllm$|/vllm/entrypoints/|/dynamo/vllm/__main__")
# A program that imports one of these is taken to hand its own flags to vLLM's parser.
_SERVERS = {"vllm.entrypoints.launchers.launcher", "dynamo.vllm.args"}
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
    """The fields that the operator passed. vLLM keeps no record of them."""
    parser = args.add_cli_args(FlexibleArgumentParser())
    explicit = _changed(args, parser)
    if _COMMAND.search(sys.argv[0]):  # Whatever its words do not name, it has set by itself.
        has_model = "model" in explicit or args.model in sys.argv  # It needs no flag.
        explicit = _flagged(args, parser) | ({"model"} if has_model else set())
    elif _SERVERS & sys.modules.keys():
        explicit |= _flagged(args, parser)
    return set(aliased(dict.fromkeys(explicit)))


def paths_of(keys: Collection[str]) -> dict[str, str]:
    """Where each of these fields is in the built config, if it is."""
    return {key: path for key, path in _paths().items() if key in keys}


def built(config: Any, paths: Mapping[str, str], reading: Reading) -> dict[str, Any]:
    """What the config holds for these fields. Null where a group is off."""

    def read(key: str) -> Any:
        value = _follow(config, paths[key])
        return value is not None if key in _SWITCHES else value

    return aliased({key: reading.field(key, functools.partial(read, key)) for key in paths})


def as_arguments(args: Any, written: Sequence[tuple[str, Any]]) -> dict[str, Any]:
    types = {field.name: field.type for field in dataclasses.fields(args)}
    arguments = {_ALIASES.get(key, key): value for key, value in written}
    # vLLM refuses a field that is given both flat and nested, so the nested one is removed.
    for key, group, leaf in _nested(args):
        if key in arguments:
            option = arguments.setdefault(group, copy.copy(getattr(args, group)))
            setattr(option, leaf, getattr(_default_of(option.__class__), leaf))
    arguments = {
        key: next((member for member in _members(types[key]) if member.name == value), value)
        for key, value in arguments.items()
        if key in types
    }
    # The constructor ran before the declarations came, so its part is done again for them.
    for key, by in _FILLED_FROM.items():
        if by in arguments:
            given = arguments.get(key, vars(args)[key])
            left_to_it = key not in arguments and _same(given, _filled(key, vars(args)[by]))
            kept = {} if left_to_it else {key: copy.copy(given)}
            arguments[key] = _filled(key, arguments[by], **kept)
    return arguments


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


def _filled(key: str, value: Any, **given: Any) -> Any:
    """What the constructor makes of this argument, if the one that it goes by has this value."""
    # Offline, it would look for the default model.
    return getattr(EngineArgs(model=os.curdir, **{_FILLED_FROM[key]: value}, **given), key)


def _spelled_twice(args: Any) -> Iterator[tuple[str, str, str]]:
    """Arguments that can also be given inside their group, as in `--attention-config.backend`."""
    for key, path in _paths().items():
        group, _, leaf = path.partition(".")
        if {key, group} <= vars(args).keys() and leaf.isidentifier():
            yield key, group, leaf


def _nested(args: Any) -> Iterator[tuple[str, str, str]]:
    """Those of them that have a value there."""
    for key, group, leaf in _spelled_twice(args):
        option = getattr(args, group)
        if dataclasses.is_dataclass(option):
            default = getattr(_default_of(option.__class__), leaf)
            if not _same(getattr(option, leaf), default):
                yield key, group, leaf


def _same(a: Any, b: Any) -> bool:
    return same(to_value(a), to_value(b))


@functools.cache
def _default_of(group: Any) -> Any:
    return group()


def _flagged(args: Any, parser: Any) -> set[str]:
    """What the command line and its --config file name, in any spelling that the parser takes."""
    words = list(sys.argv)
    for flag, path in itertools.pairwise(sys.argv):
        if flag == "--config":
            words += parser.load_config_file(path)
    flags = {f"--{key.replace('_', '-')}": key for key in vars(args)}  # The server adds a few.
    flags |= {flag: action.dest for flag, action in parser._option_string_actions.items()}
    flags |= {"-O": "optimization_level", "--config": "config"}  # Its parser rewrites these first.
    named: set[str] = set()
    for word, following in itertools.pairwise([*words, ""]):
        if word.startswith("-"):
            # A flag of one letter may be joined to its value.
            keys = passed(word.partition("=")[0], flags) or passed(word[:2], flags)
            leaves = re.findall(r'[."](\w+)', f"{word} {following}")
            twice = _spelled_twice(args)
            named |= keys | {key for key, group, leaf in twice if group in keys and leaf in leaves}
    return named.intersection(vars(args))


def _changed(args: Any, parser: Any) -> set[str]:
    """The fields that have none of their defaults. Each way to build the arguments has its own."""
    defaults = [
        {action.dest: action.default for action in parser._actions},
        {key: _filled(key, getattr(args, by)) for key, by in _FILLED_FROM.items()},
        _LLM_DEFAULTS if type(args) is EngineArgs else {},
    ]
    changed = {key for key, _, _ in _nested(args)}
    for field in dataclasses.fields(args):
        key, made = field.name, field.default_factory is not dataclasses.MISSING
        own = field.default_factory() if made else field.default  # type: ignore[operator]
        unset = [own, *(given[key] for given in defaults if key in given)]
        if not key.startswith("_") and not any(_same(getattr(args, key), one) for one in unset):
            changed.add(key)
    return changed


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
    paths = _RENAMED | _SWITCHES | _RESULTS
    groups: list[tuple[str, Any]] = [("", VllmConfig)]
    for prefix, group in groups:
        for field in dataclasses.fields(group):
            paths.setdefault(field.name, prefix + field.name)
            inner = filter(dataclasses.is_dataclass, _options(field.type))
            if field.name not in _NAMESAKES and prefix.count(".") < 2:
                groups += [(f"{prefix}{field.name}.", kind) for kind in inner]
    return paths
