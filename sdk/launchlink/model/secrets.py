"""Finding secrets by the names that they go under, and removing them."""

from __future__ import annotations

import contextlib
import functools
import json
import re
from collections.abc import Mapping
from urllib.parse import unquote

from launchlink.model.values import Redacted, Scalar, Value, to_value, valid_text, walk

_MASK = "<redacted>"

# The last word decides: `api_key` and `hf_token`, but not `max_total_tokens` or `tokenizer_path`.
_SECRET_NAME = re.compile(
    r"(passwords?|passwd|passphrase|secrets?|credentials?|authorization|(api|access|secret)key)$"
    r"|(^|_)(keys?|key_b|key_id|pass|pwd|auth|sig|signature|cookie|connection_string)$"
    r"|(^|(?<!_per)(?<!bos)(?<!eos)(?<!pad)(?<!unk)_|auth|access)token$"
    r"|(api|auth|access|bearer)_?tokens$"
    # Options that hold a storage's or connector's credentials under names of its own.
    r"|^(watermark_config|hicache_storage_backend_extra_config"
    r"|unified_cache_external_linker_config|(kv|ec)_connector_extra_config)$"
)
# The second form is a password with a slash in it, which a port and a path cannot look like.
_URL_USER = re.compile(r"""(?<=://)(?:[^\s/"'<>]+|[^\s/:"'<>]*:(?!\d+/)[^\s"'<>]{1,256})(?=@)""")
# `name=value`, `"name": "value"` and `--name value`, in URLs, options and error messages.
_LABEL = re.compile(r"""(?<![\w-])(?:([\w-]+)["']?(?: ?= ?| ?: ?)|(--[\w-]+) )""")
_SCHEME = "(?i:bearer|basic|token) "
_LABELLED = re.compile(rf"""b?"[^"]+"|b?'[^']+'|(?:{_SCHEME})?(?:[^\s&;,"'}})]|,(?!\s|\w+=))+""")
# A shorter secret could be part of any word, so it is only masked where it stands alone.
_DISTINCTIVE = 8


@functools.lru_cache(maxsize=4096)
def _is_secret_name(name: str) -> bool:
    words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|[-. ]", "_", name).lower()
    return bool(_SECRET_NAME.search(words))


class Redactor:
    """Removes secrets from values, and remembers them to remove them from messages too."""

    def __init__(self) -> None:
        self._named: set[str] = set()  # Found under a secret's name.
        self._inside: set[str] = set()  # Less sure, such as any text in a secret option.

    def learn(self, environment: Mapping[str, str]) -> None:
        """A message may also quote a variable, such as HF_TOKEN."""
        for name, text in environment.items():
            if name != "PWD" and len(text) >= _DISTINCTIVE and _is_secret_name(name):
                self._inside.add(text)

    def fields(self, fields: Mapping[str, object]) -> dict[str, Value]:
        """Values that are safe to leave this process."""
        values = {name: to_value(thing) for name, thing in fields.items()}
        known = len(self._named)
        clean = {name: self.value(name, value) for name, value in values.items()}
        # An earlier field may repeat a secret that only a later one gave away.
        return clean if len(self._named) == known else self.fields(values)

    def value(self, name: Scalar, value: Value) -> Value:
        if value is None or value == "" or isinstance(value, bool):
            return value  # That a secret is unset is worth knowing.
        if isinstance(name, str) and _is_secret_name(name):
            self._remember(value)
            return Redacted()
        if isinstance(value, str):
            return self._text(value)
        if isinstance(value, dict):
            return {key: self.value(key, item) for key, item in value.items()}
        if isinstance(value, list):  # In ["--api-key", "x"], an item is named by the one before.
            flags = [item if isinstance(item, str) and item[:2] == "--" else None for item in value]
            if len(value) == 2 and isinstance(value[0], str):  # So too in a header's pair.
                flags[0] = value[0]
            return list(map(self.value, [None, *flags], value))
        return value

    def message(self, text: str) -> str:
        """Free text, such as the reason for a failure."""
        text = self._mask_labelled(valid_text(text))
        for secret in sorted(self._named | self._inside, key=len, reverse=True):
            alone = r"(?<!\w)%s(?!\w)" if len(secret) < _DISTINCTIVE else "%s"
            text = re.sub(alone % re.escape(secret), _MASK, text)
        return text

    def _text(self, text: str) -> str:
        document = _parse_json(text)
        if document is None:
            text = self._mask_labelled(text)
            for secret in sorted(self._named, key=len, reverse=True):
                text = text.replace(secret, _MASK) if len(secret) >= _DISTINCTIVE else text
            return text
        clean = self.value(None, document)
        return text if clean == document else json.dumps(clean, default=lambda _: _MASK)

    def _mask_labelled(self, text: str) -> str:
        def mask_user(user: re.Match[str]) -> str:
            self._remember(user[0].split(":", 1)[-1])
            return _MASK

        text = _URL_USER.sub(mask_user, text)
        kept, position = [], 0
        for label in _LABEL.finditer(text):
            if label.start() < position or not _is_secret_name(label[1] or label[2]):
                continue
            if secret := _LABELLED.match(text, label.end()):
                self._remember(re.sub("^b?[\"']|[\"']$", "", secret[0]))
                kept += [text[position : secret.start()], _MASK]
                position = secret.end()
        return "".join(kept) + text[position:]

    def _remember(self, value: Value) -> None:
        option = _parse_json(value) if isinstance(value, str) else value
        if isinstance(option, dict):
            self.value(None, option)
            self._inside |= {
                s for s in walk(option) if isinstance(s, str) and len(s) >= _DISTINCTIVE
            }
            return
        for part in walk(value):
            if isinstance(part, str | int) and str(part) and _MASK not in str(part):
                text = re.sub(f"^{_SCHEME}", "", str(part))
                self._named |= {text, unquote(text), repr(text)[1:-1]} - {""}


def _parse_json(text: str) -> Value:
    if text.lstrip().startswith(("{", "[")):
        with contextlib.suppress(ValueError, RecursionError):
            document = to_value(json.loads(text))
            return document if isinstance(document, list | dict) else None
    return None
