"""Verifies the tokens of service accounts against the cluster's public keys.

The API server is asked only for those keys, and they are kept in a file. So callers get in while it
is down, even after the service has restarted.
"""

from __future__ import annotations

import asyncio
import contextlib
import http.client
import os
import ssl
from pathlib import Path

import jwt

from launchlink.model.errors import InvalidInput, LaunchlinkError, Unauthenticated, Unavailable
from launchlink.service.security.accounts import Account
from launchlink.service.telemetry.log import note
from launchlink.wire.credentials import read_secret

_REFRESH_EVERY = 300.0
_AT_MOST_EVERY = 2.0
_PATIENCE = 5.0
_CLOCK_SKEW = 30
_FAILURES = (OSError, ValueError, http.client.HTTPException, jwt.PyJWTError, LaunchlinkError)


class Cluster:
    def __init__(self, credentials: Path, audience: str, kept: Path) -> None:
        """`credentials` has the service's own `token` and `ca.crt`."""
        if not (host := os.environ.get("KUBERNETES_SERVICE_HOST")):
            raise InvalidInput("--accounts needs KUBERNETES_SERVICE_HOST, which every pod has")
        self._address = host, int(os.environ.get("KUBERNETES_SERVICE_PORT", "443"))
        self._credentials = credentials
        self._audience = audience
        self._kept = kept
        self._keys: dict[str | None, jwt.PyJWK] = {}
        self._fault = ""
        self._due = asyncio.Event()
        self._just_looked = False
        with contextlib.suppress(*_FAILURES):
            self._take(kept.read_text())

    def verify(self, token: str) -> Account:
        try:
            if not (key := self._keys.get(jwt.get_unverified_header(token).get("kid"))):
                raise self._unknown_key()
            claims = jwt.decode(
                token,
                key,
                [key.algorithm_name],
                {"require": ["exp", "kubernetes.io"]},
                audience=self._audience,
                leeway=_CLOCK_SKEW,
            )["kubernetes.io"]
        except jwt.ExpiredSignatureError:
            raise Unauthenticated("the token has expired") from None
        except jwt.InvalidAudienceError:
            raise Unauthenticated(f"the token must have the audience {self._audience}") from None
        except jwt.PyJWTError:
            raise Unauthenticated("the service does not know this token") from None
        pod = claims.get("pod", {}).get("name", "")
        return Account(claims["namespace"], claims["serviceaccount"]["name"], pod)

    async def refresh(self) -> None:
        try:
            self._take(text := await asyncio.to_thread(self._fetch))
        except _FAILURES as error:
            if not self._fault:
                note("not-reloaded", what="the cluster's keys", cause=str(error))
            self._fault = str(error) or type(error).__name__
            return
        self._fault = ""
        try:
            self._kept.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            (new := self._kept.with_suffix(".new")).write_text(text)
            new.replace(self._kept)
        except OSError as error:  # Then the next start needs the API server.
            note("not-kept", what="the cluster's keys", cause=str(error))

    async def keep_refreshing(self) -> None:
        while True:
            with contextlib.suppress(asyncio.TimeoutError):
                await asyncio.wait_for(self._due.wait(), _REFRESH_EVERY)
            await self.refresh()
            self._just_looked = not self._fault
            await asyncio.sleep(_AT_MOST_EVERY)
            self._just_looked = False
            self._due.clear()

    def _unknown_key(self) -> LaunchlinkError:
        """The cluster may have a new key. Callers try again until the service has looked."""
        if self._just_looked:
            return Unauthenticated("the token is not signed by this cluster")
        self._due.set()
        return Unavailable(f"the service must ask Kubernetes for this token's key. {self._fault}")

    def _take(self, text: str) -> None:
        self._keys = {key.key_id: key for key in jwt.PyJWKSet.from_json(text).keys}

    def _fetch(self) -> str:
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        tls.load_verify_locations(self._credentials / "ca.crt")
        token = read_secret("the service's own token", self._credentials / "token").strip()
        server = http.client.HTTPSConnection(*self._address, timeout=_PATIENCE, context=tls)
        with contextlib.closing(server):
            server.request("GET", "/openid/v1/jwks", headers={"Authorization": f"Bearer {token}"})
            if (answer := server.getresponse()).status != http.HTTPStatus.OK:
                raise ValueError(f"the API server answered {answer.status}")
            return answer.read().decode()
