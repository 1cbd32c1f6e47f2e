"""Where the service is."""

import os
import re
import stat
from pathlib import Path

from launchlink.model.errors import InvalidInput

_MAX_SOCKET_PATH = 107


def find_address(address: str | None = None) -> str:
    """The given address, else LAUNCHLINK_ADDRESS, else this user's socket; as `unix:/PATH`."""
    address = address or os.environ.get("LAUNCHLINK_ADDRESS")
    if not address:
        address = f"unix:{runtime_folder() / 'launchlink.sock'}"
    if not (isinstance(address, str) and address.isprintable() and re.match("unix:.", address)):
        raise InvalidInput(f"bad address {address!r}: expected unix:PATH")
    # Absolute, since an engine that is handed this address may run in another folder.
    path = os.path.abspath("/" + address[5:].lstrip("/") if address[5] == "/" else address[5:])
    if len(os.fsencode(path)) > _MAX_SOCKET_PATH:
        raise InvalidInput(
            f"bad address: {path} is longer than a socket's {_MAX_SOCKET_PATH} bytes"
        )
    return f"unix:{path}"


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
