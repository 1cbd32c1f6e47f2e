"""Stands in for the memory saver, which needs CUDA. It saves nothing, and notes its use."""

import contextlib
import os
from pathlib import Path

configure_subprocess = contextlib.nullcontext


class _Saver:
    enabled = True

    def region(self, tag, **_):
        Path(os.environ["STAND_IN_MARKS"], f"region-{tag}").touch()
        return contextlib.nullcontext()

    def cuda_graph(self, **_):
        return contextlib.nullcontext()

    disable = cuda_graph

    def pause(self, tag):
        pass

    resume = pause


torch_memory_saver = _Saver()
