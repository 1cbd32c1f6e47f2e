"""From a caller's token to its rights."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from launchlink.model.errors import AccessDenied, InvalidInput, Unauthenticated
from launchlink.service.security.access import Grant, Role, digest, read_tokens
from launchlink.service.security.accounts import grant_for, read_accounts
from launchlink.service.security.listeners import Security
from launchlink.service.security.rotating import Rotating
from launchlink.wire.address import state_folder

if TYPE_CHECKING:
    from launchlink.service.security.kubernetes import Cluster


class Bearers:
    """Tokens from the service's own file, and those of Kubernetes service accounts."""

    def __init__(self, security: Security) -> None:
        self._tokens = self._accounts = None
        self.cluster: Cluster | None = None
        if security.tokens:
            self._tokens = Rotating("tokens", partial(read_tokens, Path(security.tokens)))
        if security.accounts:
            self._accounts = Rotating("accounts", partial(read_accounts, Path(security.accounts)))
            try:
                from launchlink.service.security import kubernetes
            except ModuleNotFoundError:
                raise InvalidInput(
                    "--accounts needs: pip install 'launchlink[kubernetes]'"
                ) from None
            own, kept = Path(security.kubernetes), state_folder() / f"{security.audience}-keys.json"
            self.cluster = kubernetes.Cluster(own, security.audience, kept)
        self.files: list[Rotating[Any]] = [f for f in (self._tokens, self._accounts) if f]
        """Empty if callers need no token."""

    def grant(self, token: str, role: Role) -> Grant:
        if self._tokens and (grant := self._tokens.value.get(digest(token))):
            return grant
        if not (self.cluster and self._accounts):
            raise Unauthenticated("the service does not know this token, or it was revoked")
        account = self.cluster.verify(token)
        if not (grant := grant_for(self._accounts.value, account, role)):
            raise AccessDenied(f"this needs the role {role}, and the account {account} lacks it")
        return grant

    def still_holds(self, grant: Grant) -> bool:
        """An open stream outlasts its token's expiry, since no new token comes in an outage."""
        if self._accounts and isinstance(grant.credential, tuple):
            return grant_for(self._accounts.value, *grant.credential) == grant
        return not self._tokens or self._tokens.value.get(grant.credential) == grant
