"""Where the service listens, and what protects each place."""

from __future__ import annotations

import contextlib
import os
import socket
from collections.abc import Iterator
from dataclasses import dataclass

import grpc

from launchlink.model.errors import InvalidInput, ServiceError
from launchlink.model.names import check_word
from launchlink.service.locks import try_lock
from launchlink.service.security.rotating import Rotating
from launchlink.wire.address import is_local, is_socket, socket_path, target
from launchlink.wire.credentials import File, Pems


class AddressInUse(ServiceError):
    def __init__(self, address: str) -> None:
        super().__init__(f"{address} is in use: another service listens there")
        self.address = address


@dataclass(frozen=True, kw_only=True)
class Security:
    """Files that the service follows while it runs."""

    tokens: File = None
    """Who may do what, on every listener."""
    accounts: File = None
    """The same for Kubernetes service accounts, whose tokens must have the `audience`."""
    audience: str = "launchlink"
    kubernetes: str | os.PathLike[str] = "/var/run/secrets/kubernetes.io/serviceaccount"
    """The folder with the `token` and `ca.crt` by which the service reaches the API server."""
    cert: File = None
    key: File = None
    client_ca: File = None
    """Clients over TCP must show a certificate that this has signed."""
    plaintext: bool = False
    """Allows connections without TLS beyond loopback, because a service mesh adds it."""

    def __post_init__(self) -> None:
        if "" in (self.tokens, self.accounts, self.cert, self.key, self.client_ca):
            raise InvalidInput("the path of the tokens, the accounts or a TLS file is empty")
        check_word("audience", self.audience)

    def check(self, address: str) -> None:
        """Raises InvalidInput unless these settings protect a listener at this address."""
        if bool(self.cert) != bool(self.key) or (self.client_ca and not self.cert):
            raise InvalidInput("TLS needs both --tls-cert and --tls-key")
        if not (is_socket(address) or self.tokens or self.accounts or self.client_ca):
            raise InvalidInput(
                f"anybody who can reach {address} could steer your engines: TCP needs --tokens, "
                "--accounts, or --tls-client-ca for mutual TLS"
            )
        if not (is_local(address) or self.cert or self.plaintext):
            raise InvalidInput(
                f"tokens would reach {address} unencrypted: give --tls-cert and --tls-key, "
                "or --plaintext if a service mesh encrypts for you"
            )


@contextlib.contextmanager
def claim(address: str) -> Iterator[None]:
    """gRPC would unlink a live socket and take its place."""
    path = socket_path(address)
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if path.exists() and not path.is_socket():
            raise ServiceError(f"cannot listen at {address}: it exists, and is not a socket")
        with socket.socket(socket.AF_UNIX) as probe:
            probe.setblocking(False)
            with contextlib.suppress(FileNotFoundError, ConnectionRefusedError):
                probe.connect(str(path))
                raise AddressInUse(address)
        if not (lock := try_lock(path.with_name(f"{path.name}.lock"))):
            raise AddressInUse(address)
    except OSError as error:
        raise ServiceError(f"cannot listen at {address}: {error.strerror}") from None
    with lock:
        yield


def listen(server: grpc.aio.Server, address: str, tls: Rotating[Pems] | None) -> str:
    """The address, with the port that 0 stands for."""
    try:
        if is_socket(address):
            _listen_privately(server, address)
            return address
        if tls:
            port = server.add_secure_port(address, _following(tls))
        else:
            port = server.add_insecure_port(address)
    except RuntimeError:
        raise ServiceError(
            f"cannot listen at {address}: it is in use, not of this host, or not permitted"
        ) from None
    return f"{address.rpartition(':')[0]}:{port}"


def _listen_privately(server: grpc.aio.Server, address: str) -> None:
    mask = os.umask(0o077)  # A chmod alone would leave a moment in which anybody can connect.
    try:
        server.add_insecure_port(target(address))
    finally:
        os.umask(mask)
    socket_path(address).chmod(0o600)


def _following(tls: Rotating[Pems]) -> grpc.ServerCredentials:
    """gRPC asks before each handshake whether there is a newer certificate."""
    given = tls.value

    def configuration() -> grpc.ServerCertificateConfiguration:
        assert given.key and given.cert
        return grpc.ssl_server_certificate_configuration([(given.key, given.cert)], given.ca)

    def newer() -> grpc.ServerCertificateConfiguration | None:
        nonlocal given
        before, given = given, tls.value
        return None if given is before else configuration()

    return grpc.dynamic_ssl_server_credentials(configuration(), newer, bool(given.ca))  # type: ignore[arg-type]
