"""Where the service is."""

import os
import re
import stat
from pathlib import Path
from urllib.parse import quote

from launchlink.model.errors import InvalidInput
from launchlink.model.kv import is_loopback

_MAX_SOCKET_PATH = 107
_HOST_PORT = re.compile(r"(\w[\w.-]*|\[[\w:.]+\]):(\d{1,5})", re.ASCII)


def find_address(address: str | None = None) -> str:
    """The given address, else LAUNCHLINK_ADDRESS, else this user's socket.

    It is `unix:/PATH` or `HOST:PORT`, or several of them with commas between.
    """
    address = address or os.environ.get("LAUNCHLINK_ADDRESS")
    if not address:
        address = f"unix:{runtime_folder() / 'launchlink.sock'}"
    if not isinstance(address, str):
        raise InvalidInput(f"an address is text, not {type(address).__name__}")
    return ",".join(_checked(one.strip()) for one in address.split(","))


def _checked(address: str) -> str:
    if not (address.isprintable() and re.match("unix:.", address)):
        host_and_port(address, "unix:PATH or HOST:PORT")
        return address
    # Absolute, since an engine that is handed this address may run in another folder.
    path = os.path.abspath("/" + address[5:].lstrip("/") if address[5] == "/" else address[5:])
    if len(os.fsencode(path)) > _MAX_SOCKET_PATH:
        raise InvalidInput(
            f"bad address: {path} is longer than a socket's {_MAX_SOCKET_PATH} bytes"
        )
    return f"unix:{path}"


def host_and_port(address: str, expected: str = "HOST:PORT") -> tuple[str, int]:
    if not (match := _HOST_PORT.fullmatch(address)) or int(match[2]) > 65535:
        shown = address.rpartition("@")[2]  # What comes before may be a password.
        raise InvalidInput(f"bad address {shown!r}: expected {expected}")
    return match[1].strip("[]"), int(match[2])


def is_socket(address: str) -> bool:
    return address.startswith("unix:")


def is_local(address: str) -> bool:
    """Whether what is sent there stays on this host."""
    return is_socket(address) or is_loopback(host_and_port(address)[0])


def target(address: str) -> str:
    """gRPC reads a URI, in which a host may pass for a scheme, and `%?#` are not of a path."""
    return quote(address, safe="/:") if is_socket(address) else f"dns:///{address}"


def socket_path(address: str) -> Path:
    return Path(address.removeprefix("unix:"))


def runtime_folder() -> Path:
    """A folder that only this user can enter."""
    base = os.environ.get("XDG_RUNTIME_DIR")
    folder = Path(base, "launchlink") if base else Path(f"/tmp/launchlink-{os.getuid()}")
    try:
        folder.mkdir(mode=0o700, exist_ok=True)
        found = folder.lstat()
    except OSError as error:
        raise InvalidInput(
            f"cannot use {folder} for the default socket: {error.strerror}"
        ) from None
    # Under /tmp, another user could have made it first, to pose as the service.
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid() or found.st_mode & 0o077:
        raise InvalidInput(f"{folder} must be a folder that only you can open (mode 700)")
    return folder


def state_folder() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state") / "launchlink"
