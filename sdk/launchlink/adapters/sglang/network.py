"""The address at which others reach this host."""

import contextlib
import ipaddress
import os
import socket

from sglang.srt.utils import network


def own_host() -> str:
    return str(network.get_local_ip_auto(fallback="127.0.0.1"))


def host_after_restore() -> str:
    """A snapshot brings the old host's SGLANG_HOST_IP along. Dynamo refreshes only its own."""
    for variable in ("DYN_EVENT_PLANE_HOST", "DYN_TCP_RPC_HOST", "SGLANG_HOST_IP", "HOST_IP"):
        if _is_here(host := os.environ.get(variable, "")):
            return host
    return str(network.get_local_ip_by_nic() or network.get_local_ip_by_remote() or "127.0.0.1")


def _is_here(host: str) -> bool:
    with contextlib.suppress(ValueError, OSError):
        address = ipaddress.ip_address(host)
        with socket.socket(socket.AF_INET6 if address.version == 6 else socket.AF_INET) as probe:
            probe.bind((host, 0))
        return not address.is_unspecified
    return False
