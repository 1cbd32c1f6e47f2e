"""Empty stand-ins for an engine's kernel packages, which cannot load without a GPU's driver."""

from __future__ import annotations

import importlib.metadata
import re
import sys
from collections.abc import Callable, Collection, Iterator
from fnmatch import fnmatchcase
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_FIRST_WITH = {"fp4": 100, "block_fp8": 90, "group_gemm": 90, "fp8": 89}


class _Anything(type):
    """A class that has every attribute, and can be called, indexed or used as a decorator."""

    def __getattr__(cls, name: str) -> Any:
        if name.startswith("_") and name.endswith("_"):
            raise AttributeError(name)
        setattr(cls, name, made := anything(name))
        return made

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        if cls.__module__ != __name__:  # A class of the engine's, derived from a stand-in.
            return super().__call__(*args, **kwargs)
        return args[0] if len(args) == 1 and callable(args[0]) else cls

    def __getitem__(cls, key: object) -> Any:
        return cls

    def __iter__(cls) -> Iterator[Any]:
        return iter(())

    def __enter__(cls) -> Any:
        return cls

    def __exit__(cls, *_: object) -> None:
        pass


def anything(name: str) -> Any:
    base = Exception if name.endswith(("Error", "Exception")) else object
    return _Anything(name, (base,), {"__module__": __name__})


class Stub(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        setattr(self, name, made := anything(name))
        return made


class _Pinned(importlib.metadata.Distribution):
    def __init__(self, name: str, version: str) -> None:
        self._text = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"

    def read_text(self, filename: str) -> str | None:
        return self._text if filename == "METADATA" else None

    def locate_file(self, path: Any) -> Any:
        raise NotImplementedError


class _Modules:
    def __init__(self, names: Collection[str], make: Callable[[str], ModuleType]) -> None:
        self._patterns, self._make = [f"{name}.*" for name in names], make

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        ours = any(fnmatchcase(f"{name}.", pattern) for pattern in self._patterns)
        return ModuleSpec(name, self, is_package=True) if ours else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return self._make(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        pass


class _Packages:
    def __init__(self, versions: dict[str, str]) -> None:
        self._versions = versions

    def find_spec(self, *_: object) -> None:
        pass

    def find_distributions(self, context: Any) -> list[_Pinned]:
        version = self._versions.get(_normal(context.name or ""))
        return [_Pinned(context.name, version)] if version else []


def stand_in(names: Collection[str], make: Callable[[str], ModuleType]) -> None:
    """For these modules and all below them, installed or not. A name may have a `*`."""
    sys.meta_path.insert(0, _Modules(names, make))


def stub_kernels(engine: str, modules: Collection[str], packages: str) -> dict[str, str]:
    """Packages that match the pattern get the versions that the engine requires. Gives those."""
    required = (
        re.match(r"([\w.-]+)(?:\[.*?\])?\s*[=>]=\s*([\w.]+)", line)
        for line in importlib.metadata.requires(engine) or ()
    )
    versions = {_normal(m[1]): m[2] for m in required if m and re.search(packages, m[1])}

    def make(name: str) -> ModuleType:
        stub, top = Stub(name), name.partition(".")[0]
        vars(stub)["__version__"] = next((v for known, v in versions.items() if top in known), "0")
        return stub

    stand_in(modules, make)
    sys.meta_path.insert(0, _Packages(versions))
    return versions


def stub_operators(namespaces: Collection[str]) -> None:
    """Stands in for the operators that the kernel packages would register with torch."""
    import torch

    for name in namespaces:
        setattr(torch.ops, name, _Operators(name))
    # It would check that the operator exists. Nothing is compiled, so no fake is needed.
    vars(torch.library)["register_fake"] = lambda *_, **__: lambda function: function


class _Operators(Stub):
    def __getattr__(self, name: str) -> Any:
        """Some of them say whether a kernel was built for a compute capability."""
        if "support" not in name:
            return super().__getattr__(name)
        least = next((least for word, least in _FIRST_WITH.items() if word in name), 0)
        return lambda capability=least, *_: capability >= least


def _normal(name: str) -> str:
    return re.sub(r"[-.]", "_", name.lower())
