"""How an engine's child processes reach its main process.

Each message is a file in a private folder. So a child needs no gRPC, no thread and no socket, never
waits for its parent, and loses nothing while the parent is busy.
"""

from __future__ import annotations

import contextlib
import fcntl
import functools
import logging
import os
import pickle
import shutil
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from launchlink.model.notices import Notice, NoticeCode
from launchlink.runtime.workers import private_folder
from launchlink.runtime.workers.messages import FileRemoved

log = logging.getLogger("launchlink")

_POLL = 0.1
_PINNED = "pinned"
_PASSING = (".mail", ".draft", private_folder.PAUSED)


class Mailbox:
    def __init__(
        self, deliver: Callable[[Any], None], lock: AbstractContextManager[object]
    ) -> None:
        """`lock` is the one that `deliver` takes. With two, a signal handler could deadlock."""
        self._collecting = lock
        private_folder.remove_abandoned()
        self._path, self._descriptor = private_folder.make()
        self._held = True
        self.name = self._path
        """What children need to know."""
        self._deliver = deliver
        self._pinned: object = None
        self._files: set[str] = set()

    def start(self) -> None:
        """Also in a restored process, whose host may lack the folder."""
        self._paused = threading.Event()
        self._thread = threading.Thread(target=self._poll, name="launchlink-mail", daemon=True)
        self._thread.start()

    def pause(self) -> None:
        """A checkpoint should hold no lock, and no descriptor of a folder that may be gone."""
        self._paused.set()
        self._thread.join()
        with self._collecting, contextlib.suppress(OSError):
            _write(self._descriptor, private_folder.PAUSED, None)
        self._release()

    def pin(self, item: object) -> None:
        """Leaves something for children to read, for as long as the boot lasts."""
        with self._collecting:
            self._pinned = item
            self._ensure_open()

    def collect(self) -> None:
        """Delivers all that has been posted so far, in order. A bad message spoils only itself."""
        with self._collecting:
            if not self._paused.is_set():
                with contextlib.suppress(OSError):  # No folder can be made now. It tries again.
                    self._ensure_open()
                    self._drain()

    def close(self) -> None:
        self._paused.set()
        with self._collecting:
            shutil.rmtree(self._path, ignore_errors=True)
            self._release()

    def _poll(self) -> None:
        while not self._paused.wait(_POLL):
            try:
                self.collect()
            except Exception as error:  # Even its notice failed. Later messages must still arrive.
                log.warning("launchlink: a worker's message was dropped (%s)", type(error).__name__)

    def _open(self) -> None:
        self._path, self._descriptor = private_folder.open_private(self.name)
        private_folder.lock(self._descriptor)
        self._held = True

    def _release(self) -> None:
        if self._held:
            self._held = False
            fcntl.flock(self._descriptor, fcntl.LOCK_UN)  # A forked child shares the lock.
            os.close(self._descriptor)

    def _is_current(self) -> bool:
        """Whether children would find the folder that this process holds."""
        with contextlib.suppress(OSError), private_folder.opened(self.name, create=False) as found:
            return self._held and os.path.sameopenfile(found, self._descriptor)
        return False

    def _ensure_open(self) -> None:
        if not self._is_current():
            self._release()
            self._open()
        present = set(os.listdir(self._descriptor))
        if private_folder.PAUSED in present:
            os.unlink(private_folder.PAUSED, dir_fd=self._descriptor)
        if self._pinned is not None and _PINNED not in present:
            _write(self._descriptor, _PINNED, self._pinned)
        before, self._files = self._files, {n for n in present if not n.endswith(_PASSING)}
        for name in before - self._files:
            self._deliver(FileRemoved(str(self.name / name)))

    def _drain(self) -> None:
        for name in sorted(n for n in os.listdir(self._descriptor) if n.endswith(".mail")):
            if not self._held:  # The last message has ended the boot.
                return
            try:
                try:
                    content = _read_bytes(self._descriptor, name)
                finally:
                    os.unlink(name, dir_fd=self._descriptor)
            except FileNotFoundError:  # A signal handler collected meanwhile.
                continue
            try:
                self._deliver(pickle.loads(content))
            except Exception as error:
                text = f"a worker's message was dropped ({type(error).__name__})"
                self._deliver(Notice(f"{text}: a change may be missing", NoticeCode.FACT_MISSING))


def post(name: Path, message: object, *, create: bool = True) -> None:
    """`create` makes the folder again if it is gone, which is wrong once the boot may be over."""
    file = f"{time.monotonic_ns():020}-{os.getpid()}-{threading.get_ident()}.mail"
    try:
        with private_folder.opened(name, create=create) as descriptor:
            _write(descriptor, file, message)
    except OSError as error:
        if create:
            log.warning("launchlink: cannot reach the engine's main process: %s", error)


def pinned(name: Path) -> Any:
    """What the parent has pinned, or None."""
    with contextlib.suppress(OSError), private_folder.opened(name, create=False) as descriptor:
        return pickle.loads(_read_bytes(descriptor, _PINNED))
    return None


def _read_bytes(folder: int, name: str) -> bytes:
    with open(name, "rb", opener=functools.partial(os.open, dir_fd=folder)) as file:
        return file.read()


def _write(folder: int, name: str, item: object) -> None:
    """Writes the file atomically."""
    opener = functools.partial(os.open, mode=0o600, dir_fd=folder)
    with open(f"{name}.draft", "wb", opener=opener) as file:
        pickle.dump(item, file)
    os.rename(f"{name}.draft", name, src_dir_fd=folder, dst_dir_fd=folder)
