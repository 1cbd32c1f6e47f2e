"""Declarations back from the JSON that `list --declarations` prints."""

from __future__ import annotations

import io
import json
import re
from typing import Any

from launchlink.cli.json_files import documents
from launchlink.model.declarations import Declaration, prefer, require
from launchlink.model.errors import InvalidInput
from launchlink.model.features import FEATURES
from launchlink.model.values import Untyped
from launchlink.model.view_json import value_from_json

_KEYS = {"name", "source", "features", "require", "prefer"}
_IGNORED = {"declared_at", "env"}
_BEGINNING = re.compile(r'[\s\[]*{\s*"name"')  # No declaration file has that key.


def listed_in(content: bytes, label: str) -> list[Declaration] | None:
    """None if it is no listing."""
    try:
        found = list(documents(io.BytesIO(content)))
    except json.JSONDecodeError as error:
        if not _BEGINNING.match(content.decode(json.detect_encoding(content), "replace")):
            return None
        raise InvalidInput(f"{label}, line {error.lineno}: not JSON ({error.msg})") from None
    except (ValueError, RecursionError):
        return None
    if content.strip() == b"[]":
        raise InvalidInput(f"{label} lists no declarations")
    if not any(isinstance(each, dict) and "name" in each for each in found):
        return None
    try:
        return list(map(_declaration, found))
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise InvalidInput(f"{label} is not as `list --declarations` prints it: {error}") from None


def _declaration(listed: dict[str, Any]) -> Declaration:
    if odd := (listed.keys() - _IGNORED) ^ _KEYS:
        raise ValueError(
            f"the key {min(odd)!r} is {'unknown' if min(odd) in listed else 'missing'}"
        )
    features = [FEATURES[kind](**options) for kind, options in listed["features"].items()]
    required, preferred = (
        {k: _value(v) for k, v in listed[part].items()} for part in ("require", "prefer")
    )
    wants = [*features, require(**required), prefer(**preferred)]
    return Declaration.of(listed["name"], listed["source"], wants)


def _value(listed: Any) -> object:
    """It may have come from a command line, so the engine reads it as its field's type."""
    text = listed if isinstance(listed, str) else json.dumps(listed, ensure_ascii=False)
    # Text such as "64" did not, or it would have been listed as a number.
    exact = Untyped(text).apparent != text if isinstance(listed, str) else '{"$' in text
    return value_from_json(listed) if exact or listed is None else Untyped(text)
