"""How a client proves who it is, and knows the service."""

from __future__ import annotations

import os
import re
import ssl
from collections.abc import Mapping
from dataclasses import field
from pathlib import Path
from typing import NamedTuple

from launchlink.model.errors import InvalidInput, Unauthenticated
from launchlink.model.frozen import dataclass
from launchlink.wire.address import is_local, is_socket

File = str | os.PathLike[str] | None

TOKEN = re.compile(r"[\w.~+/=-]{16,4096}", re.ASCII)
TOKEN_SPELLING = "16 to 4096 letters, digits or any of _.~+/=-"
_ED25519 = b"MC4CAQAwBQYDK2Vw"  # How each such key begins in PEM.


class Pems(NamedTuple):
    ca: bytes | None
    key: bytes | None
    cert: bytes | None


@dataclass(frozen=True, kw_only=True)
class Credentials:
    """The token's file is read for each call, and the others for each reconnection."""

    token: str | None = field(default=None, repr=False)
    token_file: File = None
    ca: File = None
    """Who signed the service's certificate. The default is gRPC's public authorities."""
    cert: File = None
    key: File = None
    plaintext: bool = False
    """No TLS even beyond loopback, because a service mesh adds it."""

    def __post_init__(self) -> None:
        if self.token and self.token_file:
            raise InvalidInput("give a token or a token file, not both")
        if bool(self.cert) != bool(self.key):
            raise InvalidInput("a TLS certificate and its key go together: give both")
        if self.plaintext and (self.ca or self.cert):
            raise InvalidInput("give TLS files or ask for plaintext, not both")

    @classmethod
    def read(cls, environment: Mapping[str, str]) -> Credentials:
        if (plaintext := environment.get("LAUNCHLINK_PLAINTEXT") or "0") not in ("0", "1"):
            raise InvalidInput(f"LAUNCHLINK_PLAINTEXT must be 0 or 1, not {plaintext!r}")
        return cls(
            token=environment.get("LAUNCHLINK_TOKEN"),
            token_file=environment.get("LAUNCHLINK_TOKEN_FILE"),
            ca=environment.get("LAUNCHLINK_TLS_CA"),
            cert=environment.get("LAUNCHLINK_TLS_CERT"),
            key=environment.get("LAUNCHLINK_TLS_KEY"),
            plaintext=plaintext == "1",
        )

    def metadata(self) -> tuple[tuple[str, str], ...]:
        """The header with the token. Raises Unauthenticated if that cannot be read."""
        if not (self.token or self.token_file):
            return ()
        text = read_secret("the token file", self.token_file) if self.token_file else self.token
        if not TOKEN.fullmatch(token := (text or "").strip()):
            raise Unauthenticated(f"the token must be {TOKEN_SPELLING}, and nothing else")
        return (("authorization", f"Bearer {token}"),)


def pems_for(credentials: Credentials, address: str) -> Pems | None:
    """None for a connection without TLS."""
    if credentials.plaintext or is_socket(address):
        return None
    if is_local(address) and not (credentials.ca or credentials.cert):
        return None
    return read_pems(credentials.ca, credentials.key, credentials.cert)


def read_secret(what: str, file: str | os.PathLike[str]) -> str:
    try:
        return Path(file).read_text("utf-8-sig")
    except (OSError, UnicodeError) as error:
        # Not its name: a token that was given in place of a path would be logged.
        cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8"
        raise Unauthenticated(f"cannot read {what}: {cause}") from None


def read_pems(ca: File, key: File, cert: File) -> Pems:
    """gRPC would take a bad file, and fail each handshake without saying why."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    what = "the TLS CA file"
    try:
        if ca:
            context.load_verify_locations(ca)
        what = "the TLS certificate and key files"
        if cert:
            context.load_cert_chain(cert, key, password="")
        pems = Pems(*(Path(file).read_bytes() if file else None for file in (ca, key, cert)))
        if _ED25519 not in (pems.key or b""):
            return pems
        cause = "gRPC takes RSA and ECDSA keys, but not Ed25519"
    except ssl.SSLError as error:
        cause = f"expected unencrypted PEM that belongs together ({error.reason or 'not PEM'})"
    except OSError as error:
        cause = str(error.strerror)
    raise Unauthenticated(f"cannot use {what}: {cause}")
