"""What an engine says about each of its fields, and which values fit."""

from __future__ import annotations

import types
import typing
from collections.abc import Callable, Collection, Mapping
from dataclasses import field, replace
from typing import Any, Literal

from launchlink.model.errors import InvalidInput
from launchlink.model.frozen import dataclass
from launchlink.model.values import Untyped, Value, same, show

_NOUNS = {
    type(None): "null",
    bool: "true or false",
    int: "an integer",
    float: "a number",
    str: "text",
    bytes: "bytes",
}


@dataclass(frozen=True)
class FieldSpec:
    """One of an engine's fields: its type, and what may be declared for it."""

    namespace: str
    annotation: Any
    remote: bool = False
    """A launcher may declare it without the operator naming it in LAUNCHLINK_ALLOW."""
    choices: tuple[Value, ...] = ()
    minimum: float | None = None
    maximum: float | None = None
    pinned: str = ""
    """Why a declaration comes too late to change it, if one does."""
    late_choices: Callable[[], tuple[Value, ...]] | None = None
    """In place of `choices`, where they are slow to find. It is asked only of a declared field."""
    exposes: str = ""
    """What it lays open, if the operator must therefore allow even a feature to set it."""
    secret: bool = False
    """Hidden and never declared, whatever its name."""
    free_form: Mapping[str, Collection[str]] = field(default_factory=dict)
    """Options whose text is hidden, each with the keys in it that are harmless, in snake case.

    An option is named by the field's own name, or by a key at any depth of its value.
    """

    @property
    def options(self) -> tuple[str, ...]:
        """The words among its choices, and among those that its type lists."""
        return tuple(c for c in (*self.choices, *_literals(self.annotation)) if type(c) is str)

    def offers(self, value: Value) -> bool:
        """Whether the value is text, or a list of it, from among the field's own choices."""
        if not (value and isinstance(value, str | list)):
            return False
        options = self.options
        return all(isinstance(item, str) and item in options for item in _items(value))

    def accept(self, value: Value) -> Value:
        """The value as this field's type. Raises InvalidInput if it does not fit."""
        if self.late_choices:
            return replace(self, choices=self.late_choices(), late_choices=None).accept(value)
        readings = [value]
        if isinstance(value, Untyped):  # A field that takes text keeps the spelling.
            readings = [value.text, value.parsed, _as_numbers(value.parsed)]
            structured = isinstance(value.parsed, list | dict)
            if structured or value.text == "null" or self.annotation is Any:
                readings.insert(0, value.apparent)
        for reading in readings:
            for fitted in _fits(self.annotation, reading):
                if not self.choices or all(map(self._is_choice, _items(fitted))):
                    return self._bounded(fitted)
        options = ", ".join(map(show, self.choices))
        expected = f"one of {options}" if options else _describe(self.annotation)
        raise InvalidInput(f"wrong type: expected {expected}")

    def _is_choice(self, value: Value) -> bool:
        return value is None or any(same(value, choice) for choice in self.choices)

    def _bounded(self, value: Value) -> Value:
        for item in _items(value):
            if isinstance(item, int | float) and not isinstance(item, bool):
                if self.minimum is not None and not item >= self.minimum:
                    raise InvalidInput(f"out of range: must be at least {self.minimum:g}")
                if self.maximum is not None and not item <= self.maximum:
                    raise InvalidInput(f"out of range: must be at most {self.maximum:g}")
        return value


def maps_to_text(annotation: Any) -> bool:
    """Whether a value of this type may hold a map with any text in it."""
    origin, arguments = typing.get_origin(annotation) or annotation, typing.get_args(annotation)
    if isinstance(origin, type) and issubclass(origin, Mapping):
        return not arguments or (len(arguments) == 2 and _takes_text(arguments[1]))
    return origin is not Literal and any(map(maps_to_text, arguments))


def _takes_text(annotation: Any) -> bool:
    if any(annotation is kind for kind in (Any, object, str, bytes, dict, list)):
        return True
    arguments = typing.get_args(annotation)
    return any(map(_takes_text, arguments[typing.get_origin(annotation) is dict :]))


def _literals(annotation: Any) -> list[Value]:
    arguments = typing.get_args(annotation)
    if typing.get_origin(annotation) is Literal:
        return list(arguments)
    return [option for argument in arguments for option in _literals(argument)]


def _as_numbers(value: Value) -> Value:
    """People write `64.0` for 64, and quote the numbers in a list."""
    if isinstance(value, list):
        return [
            _as_numbers(Untyped(item).parsed if isinstance(item, str) else item) for item in value
        ]
    whole = isinstance(value, float) and value.is_integer() and abs(value) <= 2**53
    return int(value) if whole else value  # type: ignore[arg-type]


def _items(value: Value) -> list[Value]:
    return value if isinstance(value, list) else [value]


def _fits(annotation: Any, value: Value) -> list[Value]:
    """The value as this type, or nothing. An integer is a float; a bool is neither."""
    origin, arguments = typing.get_origin(annotation) or annotation, typing.get_args(annotation)
    if origin in (typing.Union, types.UnionType):
        exact_first = sorted(arguments, key=lambda option: option is not type(value))
        return next(filter(None, (_fits(option, value) for option in exact_first)), [])
    if origin is Literal:
        return [option for option in arguments if same(option, value)][:1]
    if origin is list and isinstance(value, list):
        items = [_fits(arguments[0] if arguments else Any, item) for item in value]
        return [[item[0] for item in items]] if all(items) else []
    if origin is dict and isinstance(value, dict):
        key_type, item_type = arguments or (Any, Any)
        fit = all(_fits(key_type, key) and _fits(item_type, item) for key, item in value.items())
        return [value] if fit else []
    if origin is float and type(value) is int and abs(value) <= 2**53:
        return [float(value)]
    return [value] if origin is Any or origin is type(value) else []


def _describe(annotation: Any) -> str:
    origin, arguments = typing.get_origin(annotation) or annotation, typing.get_args(annotation)
    if origin in (typing.Union, types.UnionType):
        return " or ".join(dict.fromkeys(map(_describe, arguments)))
    if origin is Literal:
        return "one of " + ", ".join(map(show, arguments))
    if origin is list:
        return f"a list, each item {_describe(arguments[0])}" if arguments else "a list"
    if origin is dict:
        return "a map"
    return _NOUNS.get(origin, "a Python object (which cannot be declared)")
