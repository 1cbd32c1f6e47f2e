"""Reads the service's TLS files, and refuses those with which nobody could connect."""

from __future__ import annotations

import contextlib
import os
import ssl
import time

from launchlink.model.errors import InvalidInput
from launchlink.wire.credentials import File, Pems, read_pems

_DATE_ERRORS = {9: "is not valid yet", 10: "has expired"}  # By OpenSSL's X509_V_ERR codes.


def read_current_pems(client_ca: File, key: File, cert: str | os.PathLike[str]) -> Pems:
    pems = read_pems(client_ca, key, cert)
    try:
        _check_chain(key, cert)
        authorities = (
            ssl.create_default_context(cafile=client_ca).get_ca_certs() if client_ca else []
        )
    except OSError as error:  # They were replaced since they were read.
        raise InvalidInput(f"cannot use the TLS files: {error}") from None
    ends = [ssl.cert_time_to_seconds(str(authority["notAfter"])) for authority in authorities]
    if ends and max(ends) < time.time():
        raise InvalidInput("cannot use the TLS CA file: each certificate in it has expired")
    return pems


def _check_chain(key: File, cert: str | os.PathLike[str]) -> None:
    """Python has no call that reads a certificate's dates, so a handshake in memory checks them."""
    serving = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    serving.load_cert_chain(cert, key, password="")
    trusting = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    trusting.check_hostname = False
    trusting.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    trusting.load_verify_locations(cert)
    to_server, to_client = ssl.MemoryBIO(), ssl.MemoryBIO()
    client = trusting.wrap_bio(to_client, to_server)
    server = serving.wrap_bio(to_server, to_client, server_side=True)
    try:
        for side in (client, server, client):
            with contextlib.suppress(ssl.SSLWantReadError):
                side.do_handshake()
    except ssl.SSLCertVerificationError as error:
        # Any other complaint depends on whom the real clients trust.
        if fault := _DATE_ERRORS.get(error.verify_code):
            raise InvalidInput(f"cannot use the TLS certificate: it {fault}") from None
