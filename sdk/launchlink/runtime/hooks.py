"""Puts a plugin's hooks on an engine's code, or stops its boot."""

from __future__ import annotations

import functools
import importlib.util
import inspect
import sys
from collections.abc import Callable, Mapping
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

Original = Callable[..., Any]
Hook = Callable[..., Any]
"""Called with the original, then with the original's arguments."""
Table = Mapping[str, Mapping[str, Hook]]
"""By module, then by attribute path."""


def _wrap(module: str, attribute: str, hook: Hook, early: bool) -> None:
    """Replaces a method, or a function together with its imported copies.

    `early` says that the module has only just run, so nobody has yet imported what it defines.
    """
    *owners, name = attribute.split(".")
    owner = functools.reduce(getattr, owners, sys.modules[module])
    found = inspect.getattr_static(owner, name)
    decorator = type(found) if isinstance(found, classmethod | staticmethod) else None
    original = found.__func__ if decorator else getattr(owner, name)

    @functools.wraps(original)
    def hooked(*args: Any, **kwargs: Any) -> Any:
        return hook(original, *args, **kwargs)

    setattr(owner, name, decorator(hooked) if decorator else hooked)
    if not owners and not (early and original.__module__ == module):
        _replace_copies(module.partition(".")[0] + ".", name, original, hooked)


def _replace_copies(package: str, name: str, original: Original, hooked: Original) -> None:
    """Under any name only in the engine's package: in all modules, that takes 30 ms."""
    for other, loaded in sys.modules.copy().items():
        names = vars(loaded) if type(loaded) is ModuleType else {}
        if other.startswith(package) and id(original) in map(id, names.values()):
            names.update({copy: hooked for copy, value in names.items() if value is original})
        elif names.get(name) is original:
            names[name] = hooked


def install(table: Table) -> None:
    """Hooks each module now if it is loaded, and else when the engine loads it.

    Loading one early would cost each process seconds, and would let it read variables that
    resolution has yet to set.
    """

    def apply(module: str) -> None:
        for attribute, hook in table[module].items():
            try:
                _wrap(module, attribute, hook, early=module not in loaded)
            except AttributeError as error:
                raise _missing(f"{module}.{attribute}", error) from None

    loaded = table.keys() & sys.modules.keys()
    for module in table:
        if module in loaded:
            apply(module)
        elif not _exists(module):
            raise _missing(module, "no such module")
    sys.meta_path.insert(0, _AfterImport(table.keys() - loaded, apply))


def _exists(module: str) -> bool:
    """Unlike `find_spec`, this imports none of the packages on the way."""
    top, *below = module.split(".")
    spec = importlib.util.find_spec(top)
    homes = (Path(home, *below) for home in (spec and spec.submodule_search_locations) or ())
    return any(home.is_dir() or home.with_suffix(".py").is_file() for home in homes)


def _missing(target: str, cause: object) -> SystemExit:
    return SystemExit(
        f"launchlink needs to hook {target}, which this version lacks ({cause}). "
        "Use a supported version, or unset LAUNCHLINK_ENGINE"
    )


class _AfterImport:
    def __init__(self, waiting: set[str], apply: Callable[[str], None]) -> None:
        self._waiting = waiting
        self._apply = apply

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name in self._waiting else None
        if spec:
            loader: Any = spec.loader
            execute = loader.exec_module

            def execute_and_hook(module: ModuleType) -> None:
                execute(module)
                self._apply(name)

            loader.exec_module = execute_and_hook
        return spec
