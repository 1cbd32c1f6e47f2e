"""Adds up, in each of an engine's processes, the time inside launchlink's imports and hooks.

The clock stops while a hook calls the engine's own function, while the engine's own modules load,
and while Python collects its whole heap. Whatever else launchlink imports counts, gRPC too, even
if the engine would have loaded it.
"""

import functools
import gc
import importlib._bootstrap as machinery
import os
import runpy
import threading
import time
from pathlib import Path

runpy.run_path(str(Path(__file__).parents[2] / "tests/engines/shims/sitecustomize.py"))

_state = threading.local()


def _switch(ours):
    """Starts or stops this thread's clock, and gives what it was."""
    since = getattr(_state, "since", None)
    if since and not ours:
        spent = time.perf_counter() - since
        with open(os.environ["TIME_SPENT"], "a") as log:
            print(os.getpid(), spent, file=log)
    _state.since = (since or time.perf_counter()) if ours else None
    return bool(since)


def _as(ours, function):
    @functools.wraps(function)
    def timed(*args, **kwargs):
        before = _switch(ours)
        try:
            return function(*args, **kwargs)
        finally:
            _switch(before)

    return timed


def _hook(hook):
    return _as(True, lambda original, /, *a, **k: hook(_as(False, original), *a, **k))


def _load(name, *rest, load=machinery._find_and_load_unlocked):
    top = name.partition(".")[0]
    if top in ("launchlink", "sglang"):
        load = _as(top == "launchlink", load)
    module = load(name, *rest)
    if name == "launchlink.runtime.hooks":
        wrap = _as(True, module._wrap)
        module._wrap = lambda hook, *a, **k: wrap(hook._replace(call=_hook(hook.call)), *a, **k)
        module._replace_copies = _as(True, module._replace_copies)
        module.install = _as(True, module.install)
    if name == "launchlink.runtime.plugin":  # These two run from callbacks, outside any hook.
        plugin = module.Plugin
        plugin.settle, plugin.ready = _as(True, plugin.settle), _as(True, plugin.ready)
    return module


def _collection(phase, facts):
    if facts["generation"] == 2:
        _state.collecting = _switch(phase == "stop" and _state.collecting)


machinery._find_and_load_unlocked = _load
gc.callbacks.append(_collection)
