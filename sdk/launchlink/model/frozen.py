"""`dataclass(frozen=True)`, at a quarter of the time to define a class.

The standard one compiles six methods for each class, and each of an engine's processes would spend
half of its imports on that. Here only `__init__` is compiled. The result is a dataclass like any
other, and a type checker is shown the standard decorator.
"""

from __future__ import annotations

import dataclasses
import sys
from collections.abc import Callable
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NoReturn

if TYPE_CHECKING:
    from dataclasses import dataclass as dataclass
else:

    def dataclass(*, frozen, eq=True, kw_only=False):
        assert frozen
        return lambda kind: _freeze(kind, eq, kw_only)


_MADE = object()  # The default of a field that has a factory.


def _freeze(kind: Any, eq: bool, kw_only: bool) -> Any:
    # The standard decorator only finds the fields. It insists that an heir is frozen like its base.
    inherits = dataclasses.is_dataclass(kind)
    dataclasses.dataclass(init=False, repr=False, eq=False, frozen=inherits, kw_only=kw_only)(kind)
    kind.__dataclass_params__.frozen = True
    kind.__init__, kind.__repr__ = _compile_init(kind), _repr
    kind.__setattr__ = kind.__delattr__ = _refuse
    if eq:
        compared = attrgetter("__class__", *(f.name for f in dataclasses.fields(kind) if f.compare))

        def equal(one: object, other: object) -> Any:
            alike = other.__class__ is one.__class__
            return compared(one) == compared(other) if alike else NotImplemented

        kind.__eq__ = vars(kind).get("__eq__", equal)
        kind.__hash__ = lambda record: hash(compared(record))
    return kind


def _compile_init(kind: type) -> Callable[..., None]:
    # Type hints are looked up among a function's globals.
    names = {**vars(sys.modules[kind.__module__]), "_set": object.__setattr__, "_MADE": _MADE}
    positional: list[str] = []
    named: list[str] = []
    steps = []
    for field in dataclasses.fields(kind):
        parameter = value = name = field.name
        if field.default_factory is not dataclasses.MISSING:
            names[f"_make_{name}"] = field.default_factory
            parameter, value = f"{name}=_MADE", f"_make_{name}() if {name} is _MADE else {name}"
        elif field.default is not dataclasses.MISSING:
            names[f"_default_{name}"] = field.default
            parameter = f"{name}=_default_{name}"
        (named if field.kw_only else positional).append(parameter)
        steps.append(f"_set(self, {name!r}, {value})")
    steps.append("self.__post_init__()" if hasattr(kind, "__post_init__") else "pass")
    parameters = [*positional, "*", *named] if named else positional
    exec(f"def __init__(self, {', '.join(parameters)}): {'; '.join(steps)}", names)
    init: Callable[..., None] = names["__init__"]
    init.__qualname__ = f"{kind.__qualname__}.__init__"
    init.__annotations__ = {field.name: field.type for field in dataclasses.fields(kind)}
    return init


def _repr(record: Any) -> str:
    shown = (f"{f.name}={getattr(record, f.name)!r}" for f in dataclasses.fields(record) if f.repr)
    return f"{type(record).__qualname__}({', '.join(shown)})"


def _refuse(_: object, name: str, *__: object) -> NoReturn:
    raise dataclasses.FrozenInstanceError(f"cannot change field {name!r}")
