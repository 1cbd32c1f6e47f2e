"""The hardware that a plan can be made for.

Memory is as `nvidia-smi` prints it. For the L40S, B300, GB200 and GB300 it is from the folder
`systems` of github.com/ai-dynamo/aiconfigurator, and so are all compute capabilities but the
GB300's, which has the B300's chip. The rest is from public logs of `nvidia-smi` and torch.
"""

from __future__ import annotations

from typing import NamedTuple


class Gpu(NamedTuple):
    name: str
    mebibytes: int
    capability: tuple[int, int]
    multiprocessors: int


GPUS = {
    "a100": Gpu("NVIDIA A100-SXM4-80GB", 81920, (8, 0), 108),
    "l40s": Gpu("NVIDIA L40S", 46068, (8, 9), 142),
    "h20": Gpu("NVIDIA H20", 97871, (9, 0), 78),
    "h100": Gpu("NVIDIA H100 80GB HBM3", 81559, (9, 0), 132),
    "h200": Gpu("NVIDIA H200", 143771, (9, 0), 132),
    "b200": Gpu("NVIDIA B200", 183359, (10, 0), 148),
    "b300": Gpu("NVIDIA B300 SXM6 AC", 275040, (10, 3), 148),
    "gb200": Gpu("NVIDIA GB200", 189471, (10, 0), 152),
    "gb300": Gpu("NVIDIA GB300", 284208, (10, 3), 152),
}
KINDS = (*GPUS, "cpu")
CUDA = "13.0"
DRIVER = "580.95.05"
