"""Kubernetes objects from YAML or JSON. Every scalar stays text, as arguments and variables are."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, BinaryIO

import yaml

from launchlink.model.errors import InvalidInput
from launchlink.yaml_errors import error_at, explained

MAX_FILE = 16 << 20
_MAX_DEPTH = 100
_MAX_NODES = 2_000_000  # With aliases expanded, since a small file can stand for a huge one.
_NULLS = ("", "~", "null", "Null", "NULL")


def objects_in(file: BinaryIO, label: str) -> list[dict[str, Any]]:
    if len(content := file.read(MAX_FILE + 1)) > MAX_FILE:
        raise InvalidInput(f"{label}: a manifest has at most {MAX_FILE >> 20} MiB")
    reader = _Reader()
    try:
        with explained(label):
            _check_depth(content)
            documents = list(map(reader.read, yaml.compose_all(content, yaml.CBaseLoader)))
    except RecursionError:
        raise InvalidInput(f"{label}: an alias is inside its own anchor") from None
    return list(_flattened(documents, label))


def _check_depth(content: bytes) -> None:
    """Composing recurses in C."""
    depth = 0
    for event in yaml.parse(content, yaml.CBaseLoader):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if depth > _MAX_DEPTH:
            raise error_at(event, f"a manifest has at most {_MAX_DEPTH} levels")


def _flattened(documents: list[Any], label: str) -> Iterator[dict[str, Any]]:
    for document in filter(None, documents):
        if not (isinstance(document, dict) and isinstance(document.get("kind"), str)):
            raise InvalidInput(f"{label} has a document that is no Kubernetes object, with a kind")
        if not isinstance(document.get("metadata", {}), dict):
            raise InvalidInput(f"{label} has a {document['kind']} whose metadata is not a map")
        if document["kind"].endswith("List") and isinstance(document.get("items"), list):
            yield from _flattened(document["items"], label)
        else:
            yield document


class _Reader:
    _nodes = 0

    def read(self, node: yaml.Node) -> Any:
        self._nodes += 1
        if self._nodes > _MAX_NODES:
            raise error_at(node, f"a manifest has at most {_MAX_NODES:,} values")
        if isinstance(node, yaml.ScalarNode):
            return None if not node.style and node.value in _NULLS else node.value
        if isinstance(node, yaml.SequenceNode):
            return [self.read(item) for item in node.value]
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise error_at(key, "a key is not text. If this is a template, render it first")
            if key.value in own:
                raise error_at(key, f"{key.value} is given twice")
            item = self.read(value)
            bases = item if isinstance(item, list) else [item]
            if key.value != "<<" or key.style:
                own[key.value] = item
            elif all(isinstance(base, dict) for base in bases):
                merged = {k: v for base in (*reversed(bases), merged) for k, v in base.items()}
            else:
                raise error_at(key, "only maps can be merged")
        return {key: value for key, value in (merged | own).items() if value is not None}
