"""What one source wants at one name."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import field
from datetime import datetime
from functools import cached_property
from typing import Any

from launchlink.model.errors import InvalidInput
from launchlink.model.features import FEATURES, Feature
from launchlink.model.frozen import dataclass
from launchlink.model.names import check_name, check_word, field_name
from launchlink.model.record_json import json_writer
from launchlink.model.secrets import holds_secret
from launchlink.model.values import (
    MAX_DEPTH,
    MAX_SIZE,
    Opaque,
    Redacted,
    Untyped,
    Value,
    same,
    to_value,
    valid_text,
    walk,
)

MAX_FIELDS = 1000
# `start` and `run` hand a declaration over in this variable, and also list it in LAUNCHLINK_EXPECT.
# So an engine that does not get it stops.
DECLARATION = "LAUNCHLINK_DECLARATION"


@dataclass(frozen=True)
class Fields:
    """Plain fields, as made by `require` and `prefer`."""

    values: Mapping[str, Value]
    required: bool


def require(**fields: object) -> Fields:
    """Fields that beat the operator's flags. If the engine's rules change one, its boot stops.

    Raises InvalidInput for a secret, or a value that is not plain data.
    """
    return Fields(_declarable(fields), required=True)


def prefer(**fields: object) -> Fields:
    """Fields that yield to the operator's flags and to the engine's rules. Raises as `require`."""
    return Fields(_declarable(fields), required=False)


@dataclass(frozen=True, eq=False)
class Declaration:
    """What one source wants of the engines at and below one name."""

    name: str
    source: str
    features: tuple[Feature, ...] = ()
    require: Mapping[str, Value] = field(default_factory=dict)
    prefer: Mapping[str, Value] = field(default_factory=dict)
    declared_at: datetime | None = None
    """When the service stored it. Two declarations are equal whatever their times."""

    @classmethod
    def of(cls, name: str, source: str, wants: Iterable[Want]) -> Declaration:
        """Raises InvalidInput for a malformed name, or for wants that contradict each other."""
        features: dict[str, Feature] = {}
        required: dict[str, Value] = {}
        preferred: dict[str, Value] = {}
        for want in (part for each in wants for part in _parts(each)):
            if isinstance(want, Fields):
                for key, value in want.values.items():
                    _add(required if want.required else preferred, key, value)
            elif type(want) in FEATURES.values():
                if features.setdefault(want.kind, want) != want:
                    raise InvalidInput(f"{want.kind} is declared twice, with different options")
            else:
                raise InvalidInput(
                    f"cannot declare a {type(want).__name__}: pass require(...), prefer(...), "
                    + ", ".join(f"{feature.__name__}()" for feature in FEATURES.values())
                )
        if both := sorted(required.keys() & preferred.keys()):
            raise InvalidInput(f"{both[0]} is both required and preferred")
        if len(required) + len(preferred) > MAX_FIELDS:
            raise InvalidInput(f"a declaration has at most {MAX_FIELDS} fields")
        ordered = tuple(features[kind] for kind in sorted(features))
        return cls(check_name(name), check_word("source", source), ordered, required, preferred)

    @property
    def empty(self) -> bool:
        """It only says that its source has nothing to ask, for an engine that expects it."""
        return not (self.features or self.require or self.prefer)

    @cached_property
    def fields(self) -> Mapping[str, Value]:
        """Those that it requires or prefers."""
        return {**self.prefer, **self.require}

    @cached_property
    def spelling(self) -> str:
        """Equal only if no engine could tell two apart. To `==`, 2 and 2.0 are the same."""
        fields = sorted(self.require.items()), sorted(self.prefer.items())
        return repr((self.name, self.source, self.features, fields))

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Declaration)
            and (self.name, self.source, self.features)
            == (other.name, other.source, other.features)
            and same(dict(self.require.items()), dict(other.require.items()))
            and same(dict(self.prefer.items()), dict(other.prefer.items()))
        )

    def to_json(self) -> dict[str, Any]:
        """As `launchlink list --declarations` prints it."""
        return json_writer(Declaration)(self)


Want = Feature | Fields | Declaration
"""What can be declared. A declaration stands for its features and fields."""


def _parts(want: Want) -> list[Feature | Fields]:
    if isinstance(want, Declaration):
        return [*want.features, require(**want.require), prefer(**want.prefer)]
    return [want]


def _add(fields: dict[str, Value], key: str, value: Value) -> None:
    if not same(fields.setdefault(key, value), value):
        raise InvalidInput(f"{key} is declared twice, with different values")


def _declarable(fields: Mapping[str, object]) -> dict[str, Value]:
    values: dict[str, Value] = {}
    for spelling, thing in fields.items():
        key = field_name(spelling)
        value = to_value(thing.text if isinstance(thing, Untyped) else thing)
        if any(isinstance(part, Opaque | Redacted) for part in walk(value)):
            raise InvalidInput(
                f"{key}: only null, bools, numbers, text, bytes, lists and maps can be declared, "
                f"up to {MAX_SIZE // 1024} KiB and {MAX_DEPTH} levels"
            )
        if holds_secret(key, value) or _reads_as_secret(key, thing):
            raise InvalidInput(
                f"{key} holds a secret, and secrets cannot be declared. Pass it to the engine"
            )
        _add(values, key, Untyped(valid_text(thing.text)) if isinstance(thing, Untyped) else value)
    return values


def _reads_as_secret(key: str, thing: object) -> bool:
    """The escapes of JSON can keep a secret from a search of the text alone."""
    if not (isinstance(thing, Untyped) and "\\" in thing.text):
        return False
    return isinstance(thing.parsed, list | dict) and holds_secret(key, thing)
