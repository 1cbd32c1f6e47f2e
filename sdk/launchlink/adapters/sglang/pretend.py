"""Makes SGLang's resolver see a GPU that is not there."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from unittest import mock

import torch
from sglang.srt import runtime_context
from sglang.srt.arg_groups import memory_hook

from launchlink.planning.gpus import GPUS


@contextlib.contextmanager
def pretended(kind: str | None) -> Iterator[None]:
    """None is this machine as it is."""
    if kind is None:
        yield
        return
    # Every trait is stated, so that a GPU of this machine's own cannot show through.
    facts = {trait: False for trait in runtime_context._PLATFORM_PROBES if trait != "has_amx"}
    if kind == "cpu":
        with runtime_context.override_platform(**facts):
            yield
        return
    gpu = GPUS[kind]
    facts |= {"has_amx": False, **dict.fromkeys(["is_cuda", "has_flashinfer", *gpu.traits], True)}
    with (
        runtime_context.override_platform(
            **facts, device_sm=10 * gpu.generation, device_capability=(gpu.generation, 0)
        ),
        mock.patch.object(memory_hook, "get_device_memory_capacity", return_value=gpu.mebibytes),
        mock.patch.object(torch.cuda, "get_device_capability", return_value=(gpu.generation, 0)),
    ):
        yield
