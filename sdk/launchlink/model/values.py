"""Configuration values that keep their type from process to process."""

from __future__ import annotations

import base64
import contextlib
import dataclasses
import enum
import hashlib
import json
import math
import numbers
import re
from collections.abc import Iterator, Mapping, Sequence, Set
from functools import cached_property
from pathlib import PurePath
from typing import Any, TypeAlias, cast

from launchlink.model.frozen import dataclass

MAX_DEPTH = 16
# Roughly in bytes. One larger value must not push a whole report past the message limit.
MAX_SIZE = 128 * 1024
_ITEM_SIZE = 8


@dataclass(frozen=True)
class Redacted:
    """A secret, removed inside the engine's process."""


@dataclass(frozen=True)
class Opaque:
    """A class, callable or other object, by its dotted name."""

    name: str


@dataclass(frozen=True)
class Untyped:
    """Text from a command line. Only the engine knows whether `1.10` is a number or a version."""

    text: str

    @cached_property
    def parsed(self) -> Value:
        """What it means in a field that does not take text."""
        word = self.text.strip()
        if word.lower() in _WORDS:
            return _WORDS[word.lower()]
        if re.fullmatch(r"[+-]?\d{1,100}", word, re.ASCII):
            return int(word)
        if re.fullmatch(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?", word, re.ASCII):
            return float(word)
        if word.startswith(("[", "{")):
            with contextlib.suppress(ValueError, RecursionError):
                return to_value(json.loads(word))
        return self.text

    @cached_property
    def apparent(self) -> Value:
        """What to show until the field's type is known: a number only if that loses no digit."""
        parsed = self.parsed
        respelled = type(parsed) in (int, float) and str(parsed) != self.text
        return self.text if respelled or self.text.lower() in _SWITCHES else parsed


@dataclass(frozen=True)
class Masked:
    """A field's value with something hidden, inside an engine. Readers get only `shown`.

    It compares as the real value, so that hiding can neither make nor miss a difference.
    """

    shown: Value
    digest: bytes = dataclasses.field(repr=False)
    real: Value = dataclasses.field(default=Redacted(), repr=False, compare=False)

    @classmethod
    def of(cls, value: Value, shown: Value) -> Masked:
        return cls(shown, _digest(value), real(value))

    def __reduce__(self) -> tuple[Any, ...]:
        return Masked, (self.shown, self.digest)  # The real value stays in its process.


def shown(value: Value) -> Value:
    return value.shown if isinstance(value, Masked) else value


def real(value: Value) -> Value:
    return value.real if isinstance(value, Masked) else value


def _digest(value: Value) -> bytes:
    """Equal for values that are the same."""
    match value:
        case Masked():
            return value.digest
        case Untyped():
            return _digest(value.apparent)
        case list():
            spelling = b"[" + b"".join(map(_digest, value))
        case dict():
            spelling = b"{" + b"".join(sorted(_digest(k) + _digest(v) for k, v in value.items()))
        case _:
            whole = isinstance(value, float) and value.is_integer()
            spelling = ascii(int(value) if whole else value).encode()  # type: ignore[arg-type]
    return hashlib.sha256(spelling).digest()


Scalar: TypeAlias = bool | int | float | str | bytes | None
Value: TypeAlias = (
    "Scalar | list[Value] | dict[Scalar, Value] | Redacted | Opaque | Untyped | Masked"
)

_SWITCHES = {"yes": True, "on": True, "no": False, "off": False}
_WORDS: dict[str, Value] = {
    **_SWITCHES,
    "true": True,
    "false": False,
    "null": None,
    "none": None,
    "inf": math.inf,
    "-inf": -math.inf,
    "nan": math.nan,
}


def to_value(thing: object) -> Value:
    """A private copy of any object. What cannot be a value becomes opaque, so this never fails."""
    # Most of an engine's 600 fields are plain.
    if thing is None or type(thing) in (bool, float) or (type(thing) is int and abs(thing) < 2**63):
        return cast("Value", thing)
    if type(thing) is str and len(thing) <= MAX_SIZE - _ITEM_SIZE:
        return valid_text(thing)
    try:
        return _Copier().copy(thing, MAX_DEPTH)
    except Exception:  # Too large, too deep, cyclic, or an object whose own methods raise.
        return _opaque(thing)


class _Copier:
    def __init__(self) -> None:
        self._room = MAX_SIZE

    def copy(self, thing: Any, depth: int) -> Value:
        self._room -= _ITEM_SIZE + (len(thing) if isinstance(thing, str | bytes | bytearray) else 0)
        if self._room < 0 or depth < 0:
            raise OverflowError
        if thing is None or isinstance(thing, bool | Redacted | Opaque):
            return thing
        if isinstance(thing, enum.Enum):
            return self.copy(thing.value, depth)
        if isinstance(thing, str | PurePath):
            return valid_text(str(thing))
        if isinstance(thing, numbers.Integral):
            self._room -= len(str(thing))  # Raises where Python refuses to print it.
            return int(thing)
        if isinstance(thing, numbers.Real):
            return float(thing)
        if isinstance(thing, bytes | bytearray):
            return bytes(thing)
        if isinstance(thing, Set):
            return sorted((self.copy(item, depth - 1) for item in thing), key=_set_order)
        if isinstance(thing, Sequence):
            return [self.copy(item, depth - 1) for item in thing]
        if isinstance(thing, Mapping):
            return {self._key(key): self.copy(item, depth - 1) for key, item in thing.items()}
        if names := _record_fields(thing):
            return {name: self.copy(getattr(thing, name), depth - 1) for name in names}
        return _opaque(thing)

    def _key(self, thing: object) -> Scalar:
        key = self.copy(thing, 1)
        return key if isinstance(key, Scalar) else show(key)


def _record_fields(thing: Any) -> Sequence[str]:
    if dataclasses.is_dataclass(type(thing)):
        return [field.name for field in dataclasses.fields(thing)]
    return getattr(type(thing), "__struct_fields__", ())  # msgspec


def _opaque(thing: object) -> Opaque:
    # Never its repr, which may hold a secret.
    named: Any = thing if callable(thing) and hasattr(thing, "__qualname__") else type(thing)
    return Opaque(f"{getattr(named, '__module__', 'builtins')}.{named.__qualname__}")


def _set_order(value: Value) -> tuple[int, Any]:
    if isinstance(value, int | float):
        return 0, value
    return (1, value) if isinstance(value, str) else (2, repr(value))


def valid_text(text: str) -> str:
    """Escapes lone surrogates, which file names can hold and UTF-8 cannot."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def walk(value: Value) -> Iterator[Value]:
    yield value
    if isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from walk(item)


def same(a: Value, b: Value) -> bool:
    """Equality in which True is not 1, and NaN is NaN."""
    if a is b:
        return True
    if isinstance(a, Masked) or isinstance(b, Masked):
        return _digest(a) == _digest(b)
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and all(map(same, a, b))
    if isinstance(a, Mapping) and isinstance(b, Mapping):
        return a.keys() == b.keys() and all(same(a[key], b[key]) for key in a)
    if isinstance(a, Untyped) and isinstance(b, Untyped):
        # A field that takes text tells `2` from `2.0`. The layout of JSON means nothing.
        if a.text == b.text:
            return True
        alike = isinstance(a.parsed, list | dict) and same(a.parsed, b.parsed)
        return alike and repr(a.parsed) == repr(b.parsed)
    if isinstance(a, Untyped):
        return a.text == b or same(a.parsed, b)
    if isinstance(b, Untyped):
        return same(b, a)
    return isinstance(a, bool) == isinstance(b, bool) and (a == b or (a != a and b != b))


def same_record(a: Any, b: object) -> bool:
    """The `__eq__` of a dataclass that holds values, so that one with a NaN equals its copy."""
    related = isinstance(b, type(a)) or (isinstance(a, type(b)) and dataclasses.is_dataclass(b))
    return related and all(same(getattr(a, name), getattr(b, name)) for name in _record_fields(a))


def to_json(value: Value) -> Any:
    """Plain JSON. What JSON lacks becomes an object with one `$` key."""
    match value:
        case float() if not math.isfinite(value):
            return {"$float": str(value)}
        case bytes():
            return {"$bytes": base64.b64encode(value).decode()}
        case Redacted():
            return {"$redacted": True}
        case Masked():
            return to_json(value.shown)
        case Opaque(name):
            return {"$opaque": name}
        case Untyped():
            return to_json(value.apparent)
        case list():
            return [to_json(item) for item in value]
        case dict() if all(isinstance(key, str) and not key.startswith("$") for key in value):
            return {key: to_json(item) for key, item in value.items()}
        case dict():
            return {"$map": [[to_json(key), to_json(item)] for key, item in value.items()]}
    return value


def show(value: Value, limit: int = 200) -> str:
    """One short line for people."""
    value = shown(value)
    match value:
        case Redacted():
            text = "<redacted>"
        case Opaque(name):
            text = f"<{name}>"
        case float():
            text = str(value)
        case _:
            text = json.dumps(to_json(value), ensure_ascii=False)
    tail = limit // 3  # Paths and lists tend to differ at their ends.
    return text if len(text) <= limit else f"{text[: limit - tail - 1]}…{text[-tail:]}"


def abridged(value: Value, limit: int) -> Value:
    """Itself or, if it prints longer than the limit, a few characters of it."""
    return value if len(show(value, 2 * limit)) <= limit else Opaque(show(value, 40))
