"""Tells SGLang's resolver the facts of a GPU, so that one process can resolve for several.

Rules that ask torch directly still see none. A real plan pretends at a lower level, in a process
for each GPU, and test_plans.py tests that.
"""

import contextlib
from unittest import mock

import torch
from sglang.srt import runtime_context
from sglang.srt.arg_groups import memory_hook

from launchlink.planning.gpus import GPUS

TRAITS = {
    9: ("is_sm90", "is_hopper_with_cuda_12_3"),
    10: ("is_sm100", "is_sm100_or_sm110", "is_blackwell"),
}


@contextlib.contextmanager
def pretended(kind):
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
    major = gpu.capability[0]
    facts |= dict.fromkeys(["is_cuda", "has_flashinfer", *TRAITS.get(major, ())], True)
    facts["has_amx"] = False
    with (
        runtime_context.override_platform(
            **facts, device_sm=10 * major, device_capability=(major, 0)
        ),
        mock.patch.object(memory_hook, "get_device_memory_capacity", return_value=gpu.mebibytes),
        mock.patch.object(torch.cuda, "get_device_capability", return_value=(major, 0)),
    ):
        yield
