"""Dataclasses from protobuf messages whose fields have the same names."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")


def as_dataclass(kind: Callable[..., T], message: object, **converted: Any) -> T:
    return kind(
        **{n: getattr(message, n) for n in field_names(kind) if n not in converted}, **converted
    )


@functools.cache
def field_names(kind: Any) -> tuple[str, ...]:
    return tuple(field.name for field in dataclasses.fields(kind))
