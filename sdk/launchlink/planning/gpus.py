"""The hardware that a plan can be made for."""

from typing import NamedTuple


class Gpu(NamedTuple):
    mebibytes: int
    generation: int
    traits: tuple[str, ...] = ()


_HOPPER = ("is_sm90", "is_hopper_with_cuda_12_3")
GPUS = {
    "a100": Gpu(81920, 8),
    "h100": Gpu(81559, 9, _HOPPER),
    "h200": Gpu(143771, 9, _HOPPER),
    "b200": Gpu(183359, 10, ("is_sm100", "is_sm100_or_sm110", "is_blackwell")),
}
KINDS = (*GPUS, "cpu")
