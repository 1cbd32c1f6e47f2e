"""The kit's record: the operator's raw input, as a frozen dataclass with no logic."""

from __future__ import annotations

import copy
import dataclasses
import typing
from collections.abc import Collection
from typing import Any

from launchlink.model.errors import InvalidInput
from launchlink.model.schema import FieldSpec
from launchlink.model.values import Value, same, to_value

_KEY = "launchlink"


def setting(
    default: Any,
    namespace: str,
    *,
    remote: bool = False,
    choices: tuple[Value, ...] = (),
    minimum: float | None = None,
    maximum: float | None = None,
    secret: bool = False,
    free_form: bool = False,
    harmless: Collection[str] = (),
) -> Any:
    """A field of a record. Only a `remote` one can be declared without LAUNCHLINK_ALLOW.

    A `secret` one is hidden, and cannot be declared. In a `free_form` one, text is hidden unless
    its key is among the `harmless`.
    """
    if secret and remote:
        raise InvalidInput("a secret cannot be declared, so it cannot be remote")
    if isinstance(harmless, str) or (harmless and not free_form):
        raise InvalidInput("harmless is a list of keys, for a setting with free_form=True")
    keys = frozenset(key.replace("-", "_").lower() for key in harmless)
    options = {_KEY: keys} if free_form else {}  # The field's name is not known yet.
    spec = FieldSpec(
        namespace, None, remote, choices, minimum, maximum, secret=secret, free_form=options
    )
    return dataclasses.field(default_factory=lambda: copy.deepcopy(default), metadata={_KEY: spec})


def schema_of(record: Any) -> dict[str, FieldSpec]:
    kind = type(record)
    if not (dataclasses.is_dataclass(record) and kind.__dataclass_params__.frozen):
        raise InvalidInput(f"a record is an instance of a frozen dataclass, not a {kind.__name__}")
    annotations = typing.get_type_hints(kind)
    schema = {}
    for field in dataclasses.fields(record):
        if _KEY not in field.metadata:
            raise InvalidInput(f"{kind.__name__}.{field.name} needs setting(default, namespace)")
        spec = field.metadata[_KEY]
        options = {field.name: spec.free_form[_KEY]} if spec.free_form else {}
        schema[field.name] = dataclasses.replace(
            spec, annotation=annotations[field.name], free_form=options
        )
    return schema


def changed_fields(record: Any) -> set[str]:
    return {
        field.name
        for field in dataclasses.fields(record)
        if not same(to_value(getattr(record, field.name)), to_value(field.default_factory()))  # type: ignore[operator]
    }
