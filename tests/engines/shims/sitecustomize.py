"""PyPI's torchvision is a CUDA build, whose operators do not load beside a CPU build of torch.

Importing it only needs two of them to be declared, which this does just in time.
"""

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


sys.meta_path.insert(0, _BeforeTorchvisionRegisters)
