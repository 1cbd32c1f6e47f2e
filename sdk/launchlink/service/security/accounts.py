"""The file that gives Kubernetes service accounts their roles and names."""

from __future__ import annotations

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from launchlink.model.errors import InvalidInput
from launchlink.model.names import check_name
from launchlink.service.security.access import Grant, Role, lines_of, permits, roles_in

_NAMESPACE = "{namespace}"


class Account(NamedTuple):
    """Whom a verified token speaks for."""

    namespace: str
    name: str
    pod: str
    """Empty if the token is bound to none."""

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


class Rule(NamedTuple):
    accounts: str
    roles: frozenset[Role]
    names: tuple[str, ...]


def read_accounts(path: Path) -> list[Rule]:
    rules = []
    for place, words in lines_of("the file of accounts", path):
        try:
            rules.append(_rule(words))
        except InvalidInput as error:
            raise InvalidInput(f"{place}: {error}") from None
    return rules


def grant_for(rules: Sequence[Rule], account: Account, role: Role) -> Grant | None:
    """It has the names of every line that gives the account this role."""
    given = (r for r in rules if fnmatchcase(str(account), r.accounts) and permits(r.roles, role))
    names = sorted({name.replace(_NAMESPACE, account.namespace) for r in given for name in r.names})
    pod = account.pod if role is Role.ENGINE else None
    if not names:
        return None
    # Whoever can make one account in a namespace can make any number.
    owner = f"the namespace {account.namespace}"
    return Grant(str(account), frozenset([role]), tuple(names), (account, role), pod, owner)


def _rule(words: list[str]) -> Rule:
    if len(words) != 3 or not re.fullmatch(r"[a-z0-9*-]+/[a-z0-9.*-]+", words[0]):
        raise InvalidInput("expected NAMESPACE/ACCOUNT ROLE NAMES, such as `prod/* engine prod`")
    accounts, roles, names = words
    for name in names.split(",") if names != "*" else ():
        check_name(name.replace(_NAMESPACE, "namespace"))
    return Rule(accounts, roles_in(roles), ("",) if names == "*" else tuple(names.split(",")))
