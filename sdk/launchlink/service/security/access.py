"""Who may do what, and the file of tokens that says so."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from launchlink.model.errors import AccessDenied, InvalidInput
from launchlink.model.names import check_name, check_word, covers
from launchlink.model.phases import Word
from launchlink.wire.credentials import TOKEN, TOKEN_SPELLING, read_secret


class Role(Word):
    LAUNCHER = "launcher"
    ENGINE = "engine"
    READER = "reader"


@dataclass(frozen=True)
class Grant:
    """By default, everything."""

    caller: str
    roles: frozenset[Role] = frozenset(Role)
    names: tuple[str, ...] = ("",)
    digest: bytes = b""

    def covers(self, name: str) -> bool:
        return self.names == ("",) or any(covers(scope, name) for scope in self.names)

    def check_role(self, role: Role) -> None:
        # A launcher waits for its engine, so it reads too.
        if role not in self.roles and not (role is Role.READER and Role.LAUNCHER in self.roles):
            held = " and ".join(sorted(self.roles))
            raise AccessDenied(f"this needs the role {role}, and {self.caller} has {held}")

    def check_name(self, name: str) -> str:
        if not self.covers(check_name(name)):
            raise AccessDenied(f"{self.caller} covers {', '.join(self.names)}, and not {name}")
        return name

    def check_prefix(self, prefix: str) -> str:
        """One above its names is fine. One beside them would be empty in silence."""
        above = prefix == "" or any(covers(prefix, scope) for scope in self.names)
        return prefix if above else self.check_name(prefix)


def digest(token: str) -> bytes:
    """Looking this up takes no longer for a token that is nearly right."""
    return hashlib.sha256(token.encode(errors="replace")).digest()


def read_tokens(path: Path) -> Mapping[bytes, Grant]:
    """Grants by digest. No error quotes the file, since any word may be a token out of place."""
    lines = read_secret("the file of tokens", path).split("\n")
    grants: dict[bytes, Grant] = {}
    for number, line in enumerate(lines, 1):
        if words := list(takewhile(lambda word: word[0] != "#", line.split())):
            try:
                grant = _grant(words)
                if grants.setdefault(grant.digest, grant) != grant:
                    raise InvalidInput("an earlier line has the same token")
            except InvalidInput as error:
                raise InvalidInput(f"{path}, line {number}: {error}") from None
    return grants


def _grant(words: list[str]) -> Grant:
    if len(words) != 4:
        raise InvalidInput(f"expected CALLER ROLE NAMES TOKEN, and found {len(words)} words")
    caller, roles, names, token = words
    if not TOKEN.fullmatch(token):
        raise InvalidInput(f"a token is {TOKEN_SPELLING}")
    try:
        held = frozenset(map(Role, roles.split(",")))
    except ValueError:
        raise InvalidInput(f"a role is one of {', '.join(Role)}") from None
    try:
        scopes = ("",) if names == "*" else tuple(map(check_name, names.split(",")))
        return Grant(check_word("caller", caller), held, scopes, digest(token))
    except InvalidInput:
        raise InvalidInput(
            "expected a caller such as router-1, and names such as prod/decode,staging or *"
        ) from None
