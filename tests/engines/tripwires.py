"""Runs a program as `python` does, and notes each probe that reaches the real hardware.

It knows nothing of what a plan replaces. The notes are lines in the file that $TRIPPED names.
"""

import gc
import inspect
import os
import re
import runpy
import sys

import torch

ASKS_THE_DRIVER = re.compile(r"torch\._C\._(cuda|xpu|accelerator)_|_lazy_init\(\)|nvml")


def trip(what):
    with open(os.environ["TRIPPED"], "a") as notes:
        print(what, "from", inspect.stack()[2].filename, file=notes)


def noted(name, function):
    def call(*args, **kwargs):
        if "/torch/" not in sys._getframe(1).f_code.co_filename:
            trip(name)
        return function(*args, **kwargs)

    return call


def set_in_torch():
    for module in (torch.cuda, torch.xpu, torch.accelerator):
        for name, value in list(vars(module).items()):
            if inspect.isfunction(value) and ASKS_THE_DRIVER.search(inspect.getsource(value)):
                setattr(module, name, noted(f"{module.__name__}.{name}", value))


if __name__ == "__main__":
    gc.set_threshold(50_000)  # The default spends a fifth of an engine's imports on collecting.
    set_in_torch()
    del sys.argv[0]
    runpy.run_path(sys.argv[0], run_name="__main__")
