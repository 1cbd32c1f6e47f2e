"""All that an adapter can offer outside its engine's process. Making it must import no engine."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from launchlink.model.declarations import Declaration
from launchlink.model.facts import Facts
from launchlink.model.kv import Hashing, KvDescription, LoraKey
from launchlink.model.schema import FieldSpec
from launchlink.support.rules import Rules

BlockHashes = Callable[
    [KvDescription, Hashing, Sequence[int], str | None, LoraKey | None], list[int] | list[bytes]
]
"""Given the tokens of a prompt, its salt and its LoRA: the hash of each link of the chain."""


def _no_variables(_: object) -> Mapping[str, str]:
    """For an adapter that sets none."""
    return {}


@dataclass(frozen=True, kw_only=True)
class Planning:
    """What `plan` must know of an engine before it imports it."""

    programs: Sequence[str]
    """The commands that start it, such as "toy serve" or, after `python -m`, a module."""
    planner: str
    """The "module:name" of its `Planner`, which is imported once the GPU is pretended."""
    variables: str
    """A regular expression for the variables that can change a plan."""
    program_for: Callable[[Sequence[str]], Sequence[str]] | None = None
    """If its flags may stand alone on the command line: given those, the words before them."""
    served_name_flags: Sequence[str] = ()
    """How the flags begin in which `--model` leaves a model's name as it is."""
    late_modules: Sequence[str] = ()
    """How the modules begin that change a process by being imported, so no two plans share them."""
    images: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The entry points of its images, for a container that has no command."""
    device_variables: Callable[[str], Mapping[str, str]] = _no_variables
    """What makes it use that kind of GPU, or "cpu"."""
    nvml_modules: tuple[str, ...] = ()
    """Its own copies of pynvml."""
    kernel_modules: Sequence[str] = ()
    """Patterns of the modules that need a GPU, and so are stubbed."""
    kernel_packages: str = "(?!)"
    """A regular expression for those of its requirements that count as installed."""
    operators: Sequence[str] = ()
    """The namespaces of its kernels in `torch.ops`."""


class Answer(NamedTuple):
    """What an engine that has no plugin says of itself, secrets and all. launchlink hides them."""

    version: str
    fields: Mapping[str, Any]
    facts: Facts
    schema: Mapping[str, FieldSpec] = {}
    """For the fields whose secrets neither a name nor a shape gives away."""
    command: Sequence[str] = ()
    """Its command line, which only tells what else is secret."""
    explicit: Collection[str] = ()
    unchecked: Sequence[str] = ()
    """What a view with the plugin would have, and this one lacks."""


class Endpoint(NamedTuple):
    """Where an engine that has no plugin describes itself over HTTP."""

    path: str
    key_variable: str
    """The reader's variable that holds the engine's API key."""
    read: Callable[[Mapping[str, Any]], Answer | None]
    """Given the JSON object. None if that is not this engine's."""


class Pod(NamedTuple):
    """A pod that a Kubernetes workload makes. One stands for all of its replicas."""

    name: str
    spec: Mapping[str, Any]
    variables: Mapping[str, str] = {}
    """What its controller sets."""
    amend: Callable[[list[str], int | None], list[str] | None] | None = None
    """What its controller makes of the engine's command, given the pod's count of GPUs.

    It returns None where the controller runs no engine in this pod.
    """


@dataclass(frozen=True, kw_only=True)
class Support:
    """An entry point in the group `launchlink.adapters` names one, under the engine's kind."""

    rules: Rules = field(default_factory=Rules)
    """For `check` and `diff`."""
    block_hashes: BlockHashes | None = None
    """The formula of a view whose `kv.hashing.scheme` is this kind."""
    event_media: Mapping[str, str] = field(default_factory=dict)
    """Its own words for the `medium` of a KV event, each with ours."""
    plugins_variable: str = ""
    """The variable by which an operator can keep the engine from loading our plugin."""
    launch_variables: Callable[[Declaration], Mapping[str, str]] = _no_variables
    """What to add to the environment of every launch, whatever its engine."""
    planning: Planning | None = None
    endpoint: Endpoint | None = None
    workloads: Mapping[str, Callable[[str, Mapping[str, Any]], Iterable[Pod]]] = field(
        default_factory=dict
    )
    """By Kubernetes kind: the pods of a workload, given its name and its spec."""
