"""Removing secrets from the values and messages that leave an engine's process."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from launchlink.model.frozen import dataclass
from launchlink.model.names import MAX_WORD
from launchlink.model.schema import FieldSpec
from launchlink.model.secrets.colours import without_colours
from launchlink.model.secrets.guesses import (
    SWITCHES,
    is_secret,
    surely,
    unless_argument,
    unless_words,
)
from launchlink.model.secrets.known import KnownSecrets
from launchlink.model.secrets.labels import after_labels, without_scheme
from launchlink.model.secrets.logins import in_logins
from launchlink.model.secrets.names import (
    doubtful_word,
    is_public_name,
    is_secret_name,
    names_headers,
)
from launchlink.model.secrets.spans import MASK, Find, masked
from launchlink.model.values import (
    Masked,
    Redacted,
    Scalar,
    Untyped,
    Value,
    same,
    shown,
    to_value,
    valid_text,
    walk,
)

_UNMARKED = FieldSpec("", None)
_FLAG = re.compile(r"--[A-Za-z][\w.-]*")
_HARMLESS_HEADERS = frozenset({"accept", "content_type", "user_agent"})
_SHORTEST_GUESS = 8  # Of text that is only likely to be a secret.


@dataclass(frozen=True)
class _Place:
    """Where in a field a value stands."""

    options: Mapping[str, Collection[str]]
    """The field's free-form options."""
    harmless: Collection[str] | None = None
    """Inside one of those, the keys whose text stays."""

    def enter(self, name: str, value: Value) -> _Place:
        if name in self.options:
            return _Place(self.options, self.options[name])
        if self.harmless is None and names_headers(name) and not _only_names(value):
            return _Place(self.options, _HARMLESS_HEADERS)
        return self

    def hides(self, name: str, text: str) -> bool:
        if self.harmless is None or text.lower() in SWITCHES:
            return False
        if len(name) > MAX_WORD:  # Each item of a list would read it again.
            return True
        return name.lstrip("-").replace("-", "_").lower() not in self.harmless


class Redactor:
    """Removes secrets from values, and remembers them to remove them wherever they recur."""

    def __init__(self, schema: Mapping[str, FieldSpec] | None = None) -> None:
        self._schema = schema or {}
        self._known = KnownSecrets()
        # Hidden only for where it stood. A message may quote it, but it masks no other field.
        self._suspected = KnownSecrets()
        self._unmistakable = KnownSecrets()  # The known ones that cannot be a model's name too.

    @classmethod
    def of_command(
        cls,
        words: Sequence[str],
        environment: Mapping[str, str],
        free_form: Mapping[str, Collection[str]],
    ) -> Redactor:
        """One that knows the secrets of a command line and its environment."""
        redactor = cls({"flags": FieldSpec("", None, free_form=free_form)})
        redactor.learn(environment)
        redactor.fields({"flags": list(words)})
        return redactor

    def learn(self, environment: Mapping[str, str]) -> None:
        for name, text in environment.items():
            if len(text) >= _SHORTEST_GUESS and name != "PWD":
                self._clean(name, valid_text(text), _Place({}))

    def fields(self, fields: Mapping[str, object]) -> dict[str, Value]:
        """Values that are safe to leave this process. One that lost anything is `Masked`."""
        values = {
            name: thing if isinstance(thing, Masked | Untyped) else to_value(thing)
            for name, thing in fields.items()
        }
        known = len(self._known)
        clean = {name: self._field(name, value) for name, value in values.items()}
        # Go over them twice: an earlier field may contain a secret that only a later one reveals.
        if len(self._known) > known:
            clean = {name: self._field(name, value) for name, value in values.items()}
        return clean

    def message(self, text: str) -> str:
        """Free text, such as the reason for a failure. It also loses its colour codes."""
        text, spans = without_colours(valid_text(text)), []
        # What only looks like a secret in prose is hidden there, but is not remembered.
        quoted = KnownSecrets()
        for span, secret in _given_away(text):
            spans.append(span)
            quoted.add_with_parts(secret)
        for known in (self._known, self._suspected, quoted):
            spans += known.spans(text)
        return masked(text, [*spans, *self._known.words(text)])

    def public_name(self, name: str) -> str:
        """A name that the engine tells its callers, such as a model's or a LoRA's.

        Callers must spell it right, so words stay even if a secret reads the same. It loses a
        login, a secret among a URL's parameters, and a sure secret that reads as no word.
        """
        name = valid_text(name)
        parameters = len(re.split("[?;#]", name, maxsplit=1)[0])
        spans = [span for span, _ in in_logins(name)]
        spans += [
            s for s, _ in after_labels(name) if s[0] > parameters or unless_words(name[slice(*s)])
        ]
        spans += [span for span in self._known.spans(name) if span[0] > parameters]
        return masked(name, [*spans, *self._unmistakable.spans(name)])

    def _field(self, name: str, value: Value) -> Value:
        if value is None or isinstance(value, bool):
            return value  # That a secret is unset is worth knowing.
        spec = self._schema.get(name, _UNMARKED)
        before = value.apparent if isinstance(value, Untyped) else shown(value)
        if spec.secret and before != "":
            after = self._secret(before)
        elif spec.offers(before):
            return value
        else:
            after = self._clean(name, before, _Place(spec.free_form))
        return value if after is before or same(after, before) else Masked.of(value, after)

    def _clean(self, name: str, value: Value, place: _Place) -> Value:
        if value is None or isinstance(value, bool):
            return value
        if isinstance(value, int | float):
            secret = is_secret_name(name, of_number=True) and is_secret(name, str(value))
            return self._secret(value) if secret else value
        if isinstance(value, bytes):
            text = self._clean(name, value.decode(errors="surrogateescape"), place)
            return text.encode(errors="surrogateescape") if isinstance(text, str) else text
        if not (value and isinstance(value, str | list | dict)):
            return value
        if is_secret(name, value) if isinstance(value, str) else is_secret_name(name):
            return self._secret(value, name)
        place = place.enter(name, value)
        if isinstance(value, dict):
            return self._map(value, place)
        if isinstance(value, list):
            return list(self._items(name, value, place))
        if (document := _parse_json(value)) is not None:
            clean = self._clean(name, document, place)
            return value if same(clean, document) else json.dumps(clean, default=lambda _: MASK)
        text = self._public(value) if is_public_name(name) else self._text(value)
        return self._suspect(value) if place.hides(name, value) else text

    def _map(self, value: dict[Scalar, Value], place: _Place) -> Value:
        names = {key: _as_text(key) for key in value}
        roles = {name.lower(): key for key, name in names.items()}
        label = roles.get("name", roles.get("key"))
        if label is not None and "value" in roles and isinstance(value[label], str):
            names[roles["value"]] = _as_text(value[label])  # As in a list of variables.
        clean: dict[Scalar, Value] = {}
        for key, item in value.items():
            safe: Any = self._text(key) if isinstance(key, str) else key
            if isinstance(key, bytes):
                safe = self._text(_as_text(key)).encode(errors="surrogateescape")
            # Two keys that were masked alike must both stay.
            safe = f"{MASK} {len(clean)}" if safe in clean else safe
            is_label = key == label and "value" in roles and isinstance(item, str)
            clean[safe] = self._clean(names[key], item, _Place({}) if is_label else place)
        return clean

    def _items(self, name: str, items: list[Value], place: _Place) -> Iterator[Value]:
        """An item goes by the flag before it, by the first of its pair, or by the list's name."""
        owner, taken = name, 0
        for index, item in enumerate(items):
            text = _as_text(item)
            flag, equals, attached = text.partition("=")
            if _FLAG.fullmatch(flag):
                owner = name if equals and not is_secret_name(flag) else flag
                taken = 1 if equals else 0
                rest = self._clean(flag, attached, place)
                whole = self._text(flag) + equals + (rest if isinstance(rest, str) else MASK)
                yield item if whole == text else whole
                continue
            if taken and text.startswith("-"):
                owner = name
            if index == 1 and len(items) == 2 and is_secret_name(_as_text(items[0])):
                owner = owner if re.search("[=:/]", _as_text(items[0])) else _as_text(items[0])
            taken += 1
            further = taken > 1 and owner[:2] == "--" and is_secret(owner, text)
            if further and not unless_argument(text):
                yield self._suspect(item)
            else:
                yield self._clean(owner, item, place)

    def _text(self, original: str) -> str:
        text, spans = without_colours(original), []
        for span, secret in _given_away(text):
            spans.append(span)
            self._remember(secret)
            self._suspect(text[slice(*span)])
        spans += self._known.spans(text)
        return masked(text, spans) if spans else original

    def _public(self, name: str) -> str:
        if self.public_name(name) == name:
            return name
        self._text(name)  # Learns the secret, which may recur.
        return self.public_name(name)

    def _secret(self, value: Value, name: str = "") -> Value:
        option = (_parse_json(value) or value) if isinstance(value, str) else value
        if isinstance(option, dict):  # Credentials come with a region, a type and the like.
            self._map(option, _Place({}, ()))
        for text in _texts(option):
            sure = unless_words(text) if isinstance(option, dict) else surely(name, text)
            self._remember(sure, name)
            self._suspected.add(text)
        return Redacted()

    def _remember(self, secret: str, name: str = "") -> None:
        self._known.add_with_parts(secret)
        if doubtful_word(name) not in ("key", "keys"):
            self._unmistakable.add(unless_words(without_scheme(secret)))

    def _suspect(self, value: Value) -> Value:
        self._suspected.add(text := _as_text(value))
        for part in re.split(r"[\s,;:=]+", text):  # A message may quote one header or cookie.
            if re.search(r"\d[A-Za-z]|[A-Za-z]\d", part):
                self._suspected.add(part)
        return Redacted()


class _SecretFound(Exception):
    pass


class _Detector(Redactor):
    """Stops at the first sure secret. So it remembers none, and never searches for one again."""

    def _secret(self, value: Value, name: str = "") -> Value:
        raise _SecretFound

    def _remember(self, secret: str, name: str = "") -> None:
        raise _SecretFound

    def _suspect(self, value: Value) -> Value:
        return value


def holds_secret(name: str, value: Value) -> bool:
    """As far as can be told without knowing the engine."""
    try:
        _Detector().fields({name: value})
    except _SecretFound:
        return True
    return False


def shows_secret(name: str, value: Value) -> bool:
    """Whether it holds one that is not hidden already."""
    if not holds_secret(name, value):
        return False
    return not same(shown(Redactor().fields({name: value})[name]), value)


def _given_away(text: str) -> Iterator[Find]:
    if not text.isidentifier():  # As most keys and values are.
        yield from after_labels(text)
        yield from in_logins(text)


def _as_text(value: Value) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")
    return value if isinstance(value, str) else ""


def _texts(value: Value) -> Iterator[str]:
    """Its text and whole numbers, also inside JSON, and those of its keys that are no words."""
    for part in walk(value):
        if isinstance(part, dict):
            yield from (unless_words(_as_text(key)) for key in part)
        elif isinstance(part, str) and (document := _parse_json(part)):
            yield from _texts(document)
        else:
            yield str(part) if isinstance(part, int) else _as_text(part)


def _only_names(headers: Value) -> bool:
    """As in `allowed_headers`, which has no values to hide."""
    items = headers if isinstance(headers, list) else [headers]
    return all(isinstance(item, str) and not re.search("[:=]", item) for item in items)


def _parse_json(text: str) -> Value:
    # Text that nests escapes this deep is no option, and each level would be read anew.
    if text.lstrip().startswith(("{", "[")) and "\\u005c" not in text.lower():
        with contextlib.suppress(ValueError, RecursionError):
            document = to_value(json.loads(text))
            return document if isinstance(document, list | dict) else None
    return None
