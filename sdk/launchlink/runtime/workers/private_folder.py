"""A temporary folder that only this user can open, and that can be made again if it is removed.

Its name can be seen by all, so once a cleaner has removed it, or on the host of a restore, anybody
may have put a folder there. Such a one is passed over for NAME.1, NAME.2 and so on. Each process
finds the same folder that way, and uses it only through a descriptor that it has checked.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import secrets
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

_PREFIX = "launchlink-engine-"
# A folder is in use while it is locked, or for a day if it holds this file.
PAUSED = "paused"
_LONGEST_PAUSE = 24 * 3600
_MOST_NAMES = 100


def make() -> tuple[Path, int]:
    """A new folder, and its descriptor.

    It is locked before it gets its name. Else another boot could remove it as abandoned.
    """
    draft = Path(tempfile.mkdtemp(prefix="launchlink-draft-"))
    descriptor = os.open(draft, os.O_RDONLY | os.O_DIRECTORY)
    lock(descriptor)
    return draft.rename(draft.with_name(_PREFIX + secrets.token_hex(6))), descriptor


def open_private(name: Path, *, create: bool = True) -> tuple[Path, int]:
    """The folder that stands for this name, and a descriptor of it."""
    for number in range(_MOST_NAMES):
        path = name.with_suffix(f".{number}") if number else name
        if create:
            with contextlib.suppress(FileExistsError):
                path.mkdir(mode=0o700, parents=True)
        os.lstat(path)  # Raises if there is none.
        if (descriptor := _open_if_private(path)) is not None:
            return path, descriptor
    raise PermissionError(f"cannot make {name} a folder that only this user can open")


@contextlib.contextmanager
def opened(name: Path, *, create: bool = True) -> Iterator[int]:
    _, descriptor = open_private(name, create=create)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def lock(descriptor: int) -> bool:
    """Marks the folder as in use, for `remove_abandoned` and for systemd-tmpfiles."""
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        return False
    return True


def remove_abandoned() -> None:
    """Removes the folders that this user's engines left when they were killed."""
    for path in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        if (descriptor := _open_if_private(path)) is not None:
            if not _is_paused(path) and lock(descriptor):
                shutil.rmtree(path, ignore_errors=True)
            os.close(descriptor)


def _is_paused(path: Path) -> bool:
    try:
        return (path / PAUSED).stat().st_mtime > time.time() - _LONGEST_PAUSE
    except FileNotFoundError:
        return False


def _open_if_private(path: Path) -> int | None:
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    except (PermissionError, NotADirectoryError, FileNotFoundError):
        return None
    found = os.fstat(descriptor)
    if found.st_uid == os.geteuid() and not found.st_mode & 0o077:
        return descriptor
    os.close(descriptor)
    return None
