"""Who may do what, and the file of tokens that says so."""

from __future__ import annotations

import hashlib
from collections.abc import Hashable, Iterator, Mapping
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
    credential: Hashable = b""
    """What it was given for, by which to tell later whether it still holds."""
    pod: str | None = None
    """If this is set, a name must also end in it."""
    owner: str = ""
    """Whose limits it counts toward. Empty without a token, where nothing tells teams apart."""

    def owner_of(self, name: str) -> str:
        """Whose share of the store its declaration at this name counts toward."""
        return self.owner or f"the names under {name.partition('/')[0]}"

    def owner_of_engine(self, name: str) -> str:
        """A name of one segment names no team, and a crash loop may make up a new one each time."""
        return self.owner_of(name) if self.owner or "/" in name else "the names of one segment"

    def covers(self, name: str) -> bool:
        return any(covers(scope, name) for scope in self.names)

    def check_role(self, role: Role) -> None:
        if not permits(self.roles, role):
            held = " and ".join(sorted(self.roles))
            raise AccessDenied(f"this needs the role {role}, and {self.caller} has {held}")

    def check_name(self, name: str) -> str:
        if not self.covers(check_name(name)):
            raise AccessDenied(f"{self.caller} covers {', '.join(self.names)}, and not {name}")
        if self.pod is not None and name.rpartition("/")[2] != self.pod:
            own = f"whose last segment is {self.pod}" if self.pod else "if it is bound to a pod"
            raise AccessDenied(f"this token can hold only an engine's name {own}, and not {name}")
        return name

    def check_prefix(self, prefix: str) -> str:
        """One above its names is fine. One beside them would be empty in silence."""
        above = prefix == "" or any(covers(prefix, scope) for scope in self.names)
        return prefix if above else self.check_name(prefix)


def permits(held: frozenset[Role], needed: Role) -> bool:
    """A launcher waits for its engine, so it reads too."""
    return needed in held or (needed is Role.READER and Role.LAUNCHER in held)


def lines_of(what: str, path: Path) -> Iterator[tuple[str, list[str]]]:
    """The words of each line, without comments; and its place, for an error to name."""
    for number, line in enumerate(read_secret(what, path).split("\n"), 1):
        if words := list(takewhile(lambda word: word[0] != "#", line.split())):
            yield f"{path}, line {number}", words


def roles_in(word: str) -> frozenset[Role]:
    try:
        return frozenset(map(Role, word.split(",")))
    except ValueError:
        raise InvalidInput(f"a role is one of {', '.join(Role)}") from None


def digest(token: str) -> bytes:
    """Looking this up takes no longer for a token that is nearly right."""
    return hashlib.sha256(token.encode(errors="replace")).digest()


def read_tokens(path: Path) -> Mapping[Hashable, Grant]:
    """Grants by digest. No error quotes the file, since any word may be a token out of place."""
    grants: dict[Hashable, Grant] = {}
    for place, words in lines_of("the file of tokens", path):
        try:
            grant = _grant(words)
            if grants.setdefault(grant.credential, grant) != grant:
                raise InvalidInput("an earlier line has the same token")
        except InvalidInput as error:
            raise InvalidInput(f"{place}: {error}") from None
    return grants


def _grant(words: list[str]) -> Grant:
    if len(words) != 4:
        raise InvalidInput(f"expected CALLER ROLE NAMES TOKEN, and found {len(words)} words")
    caller, roles, names, token = words
    if not TOKEN.fullmatch(token):
        raise InvalidInput(f"a token is {TOKEN_SPELLING}")
    held = roles_in(roles)
    try:
        scopes = ("",) if names == "*" else tuple(map(check_name, names.split(",")))
        return Grant(check_word("caller", caller), held, scopes, digest(token), owner=caller)
    except InvalidInput:
        raise InvalidInput(
            "expected a caller such as router-1, and names such as prod/decode,staging or *"
        ) from None
