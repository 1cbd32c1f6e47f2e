"""Declaration files, in YAML or JSON.

YAML is read for its shape alone. Its scalars stay text until the engine knows each field's type,
so nothing is retyped on the way: `1.10` and `no` can still become text.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, BinaryIO

import yaml

from launchlink.cli.listings import listed_in
from launchlink.model.declarations import Declaration, Fields, prefer, require
from launchlink.model.errors import InvalidInput
from launchlink.model.features import FEATURES, Feature, ForwardPassMetrics, GpuMemoryService
from launchlink.model.hints import nearest
from launchlink.model.names import check_word, field_name
from launchlink.model.values import MAX_DEPTH, Untyped, same
from launchlink.yaml_errors import error_at, explained

MAX_FILE = 256 << 10
MAX_LISTING = 4 << 20

_KEYS = ("source", "features", "require", "prefer")
_FEATURES = {**FEATURES, "gms": GpuMemoryService, "fpm": ForwardPassMetrics}
_NULLS = ("null", "Null", "NULL", "~")


@dataclass(frozen=True)
class DeclarationFile:
    source: str | None
    wants: list[Feature | Fields]
    listed: Sequence[Declaration] = ()
    """In place of those two, if `list --declarations` printed it."""


def read_declarations(file: BinaryIO, label: str) -> DeclarationFile:
    content = file.read(MAX_LISTING + 1)
    if len(content) <= MAX_LISTING and (listed := listed_in(content, label)):
        return DeclarationFile(None, [], listed)
    if len(content) > MAX_FILE:
        raise InvalidInput(
            f"{label}: a declaration file has at most {MAX_FILE >> 10} KiB, "
            f"and a listing {MAX_LISTING >> 20} MiB"
        )
    with explained(label):
        if (root := yaml.compose(content, _Loader)) is None:
            raise InvalidInput(f"{label} is empty. Its keys are {', '.join(_KEYS)}")
    return _Reader(label, _is_json(content)).read(root)


def _is_json(content: bytes) -> bool:
    try:
        json.loads(content)
    except ValueError:
        return False
    return True


class _Loader(yaml.BaseLoader):
    """Not libyaml's, which refuses declaration files that people have, such as `{a:[1]}`."""

    _depth = 0

    def scan_to_next_token(self) -> None:
        """JSON may be indented with tabs, and YAML may have them anywhere but in its indents."""
        scan: Callable[[], None] = super().scan_to_next_token
        scan()
        while self.peek() == "\t" and (self.flow_level or not self.allow_simple_key):
            self.forward()
            scan()

    def scan_flow_scalar(self, style: Any) -> Any:
        try:
            return super().scan_flow_scalar(style)
        except (ValueError, OverflowError):
            problem = "an escape that is no character"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=self.get_mark()) from None

    def compose_node(self, parent: Any, index: Any) -> Any:
        event: Any = self.peek_event()  # type: ignore[no-untyped-call]
        self._depth += 1
        # Aliases can make a small file stand for a huge one.
        if isinstance(event, yaml.AliasEvent) or event.tag or self._depth > MAX_DEPTH:
            problem = f"aliases, tags and more than {MAX_DEPTH} levels are not supported"
            raise error_at(event, problem)
        node = super().compose_node(parent, index)
        self._depth -= 1
        return node


@dataclass(frozen=True)
class _Reader:
    label: str
    is_json: bool

    def read(self, root: yaml.Node) -> DeclarationFile:
        source, declared = None, set()
        wants: list[Feature | Fields] = []
        for key, place, node in self._items(root, str):
            if key == "source":
                if _is_nothing(node):
                    raise self._error(node, "the source is missing")
                source = self._at(node, check_word, "source", self._text(node))
            elif key == "features":
                wants += self._features(node)
            elif key in _KEYS:
                for field, spot, value in self._items(node, field_name):
                    if field in declared:
                        raise self._error(spot, f"{field} is both required and preferred")
                    declared.add(field)
                    kind = require if key == "require" else prefer
                    wants.append(self._at(spot, kind, **{field: self._value(value)}))
            else:
                raise self._error(place, f"unknown key {key!r}{nearest(key, _KEYS)}")
        return DeclarationFile(source, wants)

    def _features(self, node: yaml.Node) -> Iterator[Feature]:
        """Names, or a map from names to true, false or options; or a list of those."""
        seen = set()
        for item in node.value if isinstance(node, yaml.SequenceNode) else [node]:
            named = isinstance(item, yaml.ScalarNode) and not _is_nothing(item)
            alone = [(self._at(item, field_name, item.value), item, None)] if named else []
            for name, place, options in alone or self._items(item, field_name):
                if not (kind := _FEATURES.get(name)):
                    raise self._error(place, f"unknown feature {name!r}{nearest(name, _FEATURES)}")
                if kind in seen:
                    raise self._error(place, f"{name} is given twice")
                seen.add(kind)
                if options is None or self._is_on(options):
                    yield self._at(place, kind, **self._options(kind, options))

    def _is_on(self, node: yaml.Node) -> bool:
        on = isinstance(node, yaml.MappingNode) or Untyped(self._text(node)).parsed
        if not isinstance(on, bool):
            raise self._error(node, "a feature takes true, false or a map of options")
        return on

    def _options(self, kind: type[Feature], node: yaml.Node | None) -> dict[str, Any]:
        options = {}
        given = self._items(node, field_name) if isinstance(node, yaml.MappingNode) else ()
        for option, place, value in given:
            if option not in (known := vars(kind())):
                raise self._error(place, f"unknown option {option!r}{nearest(option, known)}")
            if not _is_nothing(value):
                text = self._text(value)
                options[option] = text if isinstance(known[option], str) else Untyped(text).parsed
        return options

    def _value(self, node: yaml.Node) -> object:
        if not isinstance(node, yaml.ScalarNode):  # As JSON, which a field of text can take too.
            return Untyped(json.dumps(self._nested(node), ensure_ascii=False))
        if node.value in _NULLS:
            return node.value if node.style else None
        if not node.value and not node.style:
            raise self._error(node, 'the value is missing; write null, or "" for empty text')
        return Untyped(self._text(node))

    def _nested(self, node: yaml.Node) -> Any:
        """Inside a list or a map, no field's type will settle what a scalar means."""
        if isinstance(node, yaml.SequenceNode):
            return [self._nested(item) for item in node.value]
        if isinstance(node, yaml.MappingNode):
            return {key: self._nested(value) for key, _, value in self._items(node, str)}
        value = self._value(node)
        if not isinstance(value, Untyped) or getattr(node, "style", None):
            return value and self._text(node)
        if not self.is_json and not same(value.apparent, value.parsed):
            meant = json.dumps(value.parsed)
            raise self._error(
                node, f'{value.text} is ambiguous here: write {meant} or "{value.text}"'
            )
        return value.parsed

    def _items(
        self, node: yaml.Node, normalise: Callable[[str], str]
    ) -> Iterator[tuple[str, yaml.Node, yaml.Node]]:
        if _is_nothing(node):  # A section whose every line is commented out.
            return
        if not isinstance(node, yaml.MappingNode):
            raise self._error(node, "expected a map, with `key: value` on each line")
        lines: dict[str, int] = {}
        for place, value in node.value:
            key = self._at(place, normalise, self._text(place))
            if key in lines:
                raise self._error(place, f"{key} is given twice, first on line {lines[key]}")
            lines[key] = place.start_mark.line + 1
            yield key, place, value

    def _text(self, node: yaml.Node) -> str:
        if not isinstance(node, yaml.ScalarNode):
            raise self._error(node, "expected one word or value")
        # JSON spells an emoji as two surrogates, which PyYAML leaves apart.
        return str(node.value).encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")

    def _at(self, node: yaml.Node, check: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        try:
            return check(*args, **kwargs)
        except InvalidInput as error:
            raise self._error(node, str(error)) from None

    def _error(self, node: yaml.Node, problem: str) -> InvalidInput:
        return InvalidInput(f"{self.label}, line {node.start_mark.line + 1}: {problem}")


def _is_nothing(node: yaml.Node) -> bool:
    return isinstance(node, yaml.ScalarNode) and not node.style and node.value in ("", *_NULLS)
