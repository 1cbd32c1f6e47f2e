"""PyPI's torchvision is a CUDA build, whose operators do not load beside a CPU build of torch.

Importing it only needs two of them to be declared, which this does just in time.
"""

import gc
import os
import sys


class _BeforeTorchvisionRegisters:
    @staticmethod
    def find_spec(name, *_):
        if name != "torchvision._meta_registrations":
            return
        torch = sys.modules["torch"]
        for missing in (op for op in ("nms", "qnms") if not hasattr(torch.ops.torchvision, op)):
            torch.library.define(
                f"torchvision::{missing}",
                "(Tensor dets, Tensor scores, float iou_threshold) -> Tensor",
            )


class _BeforeLoraPinsMemory:
    """SGLang's LoRA layers ask for pinned memory, which only a GPU's driver gives."""

    @staticmethod
    def find_spec(name, *_):
        if name != "sglang.srt.lora.layers" or not os.environ.get("NO_PINNED_MEMORY"):
            return
        torch = sys.modules["torch"]
        torch.Tensor.pin_memory = lambda tensor: tensor
        for maker in ("tensor", "zeros", "empty", "ones"):
            setattr(torch, maker, _unpinned(getattr(torch, maker)))


def _unpinned(make):
    return lambda *args, pin_memory=False, **kwargs: make(*args, **kwargs)


sys.meta_path[:0] = _BeforeTorchvisionRegisters, _BeforeLoraPinsMemory
gc.set_threshold(50_000)  # The default spends a fifth of an engine's imports on collecting.
