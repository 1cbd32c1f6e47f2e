"""Loaded in each scheduler, which makes it the place to give the CPU a timer for metrics."""

from time import perf_counter

import torch

rotary_embedding = None  # SGLang imports it, then runs its native implementation.


class WallClockEvent:
    """A CUDA event for a device on which all work is done by the time that it is recorded."""

    seconds = 0.0

    def __init__(self, *_, **__):
        pass

    synchronize = wait = __init__

    def record(self, *_, **__):
        self.seconds = perf_counter()

    def query(self):
        return True

    def elapsed_time(self, later):
        return 1000 * (later.seconds - self.seconds)


torch.cuda.Event = torch.cpu.Event = WallClockEvent
torch.cuda.synchronize = lambda *_: None
