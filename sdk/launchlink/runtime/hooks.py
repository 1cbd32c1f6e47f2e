"""Puts a plugin's hooks on an engine's code, so that no fault of theirs reaches the engine."""

from __future__ import annotations

import enum
import functools
import importlib.util
import inspect
import sys
from collections.abc import Callable, Iterable, Mapping
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

from launchlink.runtime.errors import BootStopped, reason_for

Original = Callable[..., Any]


class Need(enum.Enum):
    """What happens if a hook's target is missing, or the hook itself fails."""

    BEGINS = enum.auto()
    """Without it there is no view. If anything is declared, the engine is stopped."""
    VERIFIES = enum.auto()
    """It applies or verifies declarations. If there are any, the engine is stopped."""
    DESCRIBES = enum.auto()
    """The view lacks a fact, and has a notice."""


class Hook(NamedTuple):
    """A function of the adapter's, and the function of the engine's that it goes around."""

    target: str
    """Such as "package.module:Class.method"."""
    call: Callable[..., Any]
    """Called with the original, then with the original's arguments."""
    need: Need
    gives: str
    """What is lost without it, for the notice."""
    otherwise: Callable[[], None] | None = None
    """Called in its place, if its target is missing or it fails."""


OnTrouble = Callable[[Hook, str, bool], None]
"""Given the hook, what to tell people, and whether its target is missing."""


class _Call:
    """One call of an original, which must happen once whatever its hook does."""

    made = False
    result: Any = None
    error: BaseException | None = None

    def __init__(self, original: Original) -> None:
        self.__wrapped__ = original  # `inspect.signature` follows this.

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        self.made = True
        try:
            self.result = self.__wrapped__(*args, **kwargs)
        except BaseException as error:
            self.error = error
            raise
        return self.result


class _Contained:
    """Calls a hook, so that whatever it raises, the engine gets the original's result."""

    def __init__(self, original: Original, hook: Hook, on_trouble: OnTrouble) -> None:
        self._original, self._hook, self._on_trouble = original, hook, on_trouble

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        call, hook = _Call(self._original), self._hook
        try:
            return hook.call(call, *args, **kwargs)
        except Exception as error:
            if error is call.error or isinstance(error, BootStopped):
                raise
            cause = reason_for(error)
        text = f"{hook.gives} may be missing: the hook on {hook.target} failed: {cause}"
        self._on_trouble(hook, text, False)
        if call.error:
            raise call.error
        return call.result if call.made else self._original(*args, **kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        """Ray pickles some methods by value. The plugin must stay behind, with its sockets."""
        return functools.partial, (self._original,)


def _plain(*args: Any, _hooked: Original, **kwargs: Any) -> Any:
    return _hooked(*args, **kwargs)


async def _awaited(*args: Any, _hooked: Original, **kwargs: Any) -> Any:
    return await _hooked(*args, **kwargs)


def _turn_into_hook(function: Any, original: Original, hook: Hook, on_trouble: OnTrouble) -> None:
    """A launcher may read a method's type hints, and ask whether it is async. Neither changes.

    It is named after its target, where pickle will find it. The original may have the name of a
    base class's method, or of a decorator's inner function.
    """
    hooked = {"_hooked": _Contained(original, hook, on_trouble)}
    # Another thread may call it between any two of these steps.
    function.__kwdefaults__ = (function.__kwdefaults__ or {}) | hooked
    function.__code__ = (_awaited if inspect.iscoroutinefunction(original) else _plain).__code__
    function.__defaults__, function.__kwdefaults__ = None, hooked
    functools.update_wrapper(function, original)
    function.__module__, _, function.__qualname__ = hook.target.partition(":")


def _takes_other_code(function: Any) -> bool:
    """Python refuses that for a closure, and warns of it for a generator."""
    if not isinstance(function, FunctionType) or function.__closure__:
        return False
    return not function.__code__.co_flags & (inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR)


def _copy(function: Any) -> Original:
    copy = FunctionType(function.__code__, function.__globals__)
    for name in (*functools.WRAPPER_ASSIGNMENTS, "__defaults__", "__kwdefaults__"):
        setattr(copy, name, getattr(function, name))
    vars(copy).update(vars(function))
    return copy


def _wrap(hook: Hook, on_trouble: OnTrouble) -> tuple[Original, Original]:
    """Hooks a method or a function where it is defined. Gives the old one and the new.

    A plain function is changed in place, so that whoever has imported it has the hook as well.
    """
    module, _, attribute = hook.target.partition(":")
    *owners, name = attribute.split(".")
    owner = functools.reduce(getattr, owners, sys.modules[module])
    found = inspect.getattr_static(owner, name)
    if not owners and _takes_other_code(found):
        _turn_into_hook(found, _copy(found), hook, on_trouble)
        return found, found
    decorator = type(found) if isinstance(found, classmethod | staticmethod) else None
    original = found.__func__ if decorator else getattr(owner, name)
    if not callable(original):
        raise AttributeError(name)
    # Its type hints are looked up among the original's globals.
    hooked = FunctionType(_plain.__code__, getattr(original, "__globals__", {}))
    _turn_into_hook(hooked, original, hook, on_trouble)
    setattr(owner, name, decorator(hooked) if decorator else hooked)
    return original, hooked


def _replace_copies(functions: Mapping[str, tuple[Original, Original]]) -> None:
    """Where these targets were imported. One under another name is found only in their package."""
    packages = tuple({target.partition(".")[0] + "." for target in functions})
    own_names = {target.partition(":")[2] for target in functions}
    hooked = {id(old): new for old, new in functions.values()}
    for module, loaded in sys.modules.copy().items() if functions else ():
        names = vars(loaded) if type(loaded) is ModuleType else {}
        aliased = module.startswith(packages) and not hooked.keys().isdisjoint(
            map(id, names.values())
        )
        for name in list(names) if aliased else own_names:
            if name in names and (new := hooked.get(id(names[name]))):
                names[name] = new


def install(hooks: Iterable[Hook], on_trouble: OnTrouble) -> None:
    """Hooks each module now if it is loaded, and else when the engine loads it.

    Loading one early would cost each process seconds, and would let it read variables that
    resolution has yet to set.
    """
    table: dict[str, list[Hook]] = {}
    for hook in hooks:
        table.setdefault(hook.target.partition(":")[0], []).append(hook)

    def apply(*modules: str) -> None:
        functions, missing = {}, []
        for hook in (hook for name in modules for hook in table[name]):
            module, _, attribute = hook.target.partition(":")
            try:
                old, new = _wrap(hook, on_trouble)
            except (AttributeError, KeyError, TypeError):
                missing.append(hook)
                continue
            # The module has only just run, so no other module holds a reference to its functions
            # yet.
            copied = module in loaded or getattr(old, "__module__", None) != module
            if copied and new is not old and "." not in attribute:
                functions[hook.target] = old, new
        _replace_copies(functions)  # For all at once, since it takes 10 ms.
        for hook in missing:
            on_trouble(
                hook, f"{hook.gives} may be missing: this version has no {hook.target}", True
            )

    loaded = table.keys() & sys.modules.keys()
    sys.meta_path.insert(0, _AfterImport(table.keys() - loaded, apply))
    apply(*(module for module in table if module in loaded or not _exists(module)))


def _exists(module: str) -> bool:
    """Unlike `find_spec`, this imports none of the packages on the way."""
    top, *below = module.split(".")
    spec = importlib.util.find_spec(top)
    if not below:
        return bool(spec)
    homes = (Path(home, *below) for home in (spec and spec.submodule_search_locations) or ())
    return any(home.is_dir() or home.with_suffix(".py").is_file() for home in homes)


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
