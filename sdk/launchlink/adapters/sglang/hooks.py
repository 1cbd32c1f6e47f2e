"""Puts hooks on SGLang, or stops its boot."""

from __future__ import annotations

import importlib.util
import sys
from collections.abc import Callable, Mapping
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

from sglang.srt.plugins.hook_registry import HookRegistry, HookSource, HookType

Original = Callable[..., Any]
Hooks = Mapping[str, Callable[..., Any]]
"""By attribute path. Each is called with the original, then the original's arguments."""


def install(hooks_by_module: Mapping[str, Hooks]) -> None:
    """Hooks each module now if it is loaded, and else when SGLang loads it.

    Loading one early would cost each process seconds, and would let it read variables that
    resolution has yet to set.
    """
    waiting = {}
    for module, hooks in hooks_by_module.items():
        if module in sys.modules:
            _apply(module, hooks)
        elif importlib.util.find_spec(module):
            waiting[module] = hooks
        else:
            raise _missing(module, "no such module")
    sys.meta_path.insert(0, _AfterImport(waiting))


def _apply(module: str, hooks: Hooks) -> None:
    for attribute, hook in hooks.items():
        target = f"{module}.{attribute}"
        try:
            # Not `register`: it only logs a missing target, and skips one that is patched already.
            source = HookSource("launchlink", "launchlink")
            HookRegistry._apply_target(target, [(HookType.AROUND, hook, source)])
        except (AttributeError, ImportError) as error:
            raise _missing(target, error) from None


def _missing(target: str, cause: object) -> SystemExit:
    return SystemExit(
        f"launchlink needs to hook {target}, which this SGLang lacks ({cause}). "
        "Use a supported version, or unset LAUNCHLINK_ENGINE"
    )


class _AfterImport:
    def __init__(self, waiting: Mapping[str, Hooks]) -> None:
        self._waiting = waiting

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name in self._waiting else None
        if spec:
            loader: Any = spec.loader
            execute = loader.exec_module

            def execute_and_hook(module: ModuleType) -> None:
                execute(module)
                _apply(name, self._waiting[name])

            loader.exec_module = execute_and_hook
        return spec
