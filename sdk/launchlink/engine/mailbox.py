"""How an engine's child processes reach the one that is attached.

Each message is a file in a private folder. So a child needs no gRPC, no thread and no socket, never
waits for its parent, and loses nothing while the parent is busy.
"""

from __future__ import annotations

import logging
import os
import pickle
import shutil
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

log = logging.getLogger("launchlink")

_POLL = 0.1


class Mailbox:
    def __init__(self, deliver: Callable[[Any], None]) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="launchlink-"))
        self._deliver = deliver

    def start(self) -> None:
        """Also in a restored process, whose host may lack the folder."""
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._collecting = threading.RLock()
        self._paused = threading.Event()
        self._thread = threading.Thread(target=self._poll, name="launchlink-mail", daemon=True)
        self._thread.start()

    def pause(self) -> None:
        self._paused.set()
        self._thread.join()

    def collect(self) -> None:
        """Delivers all that has been posted so far, in order."""
        with self._collecting:
            for path in sorted(self.folder.glob("*.mail")):
                try:
                    message = pickle.loads(path.read_bytes())
                    path.unlink()
                except FileNotFoundError:  # A signal handler collected meanwhile.
                    continue
                self._deliver(message)

    def close(self) -> None:
        self._paused.set()
        with self._collecting:
            shutil.rmtree(self.folder, ignore_errors=True)

    def _poll(self) -> None:
        while not self._paused.wait(_POLL):
            self.collect()


def post(folder: Path, message: object) -> None:
    draft = folder / f"{time.monotonic_ns():020}-{os.getpid()}-{threading.get_ident()}"
    try:
        draft.write_bytes(pickle.dumps(message))
        draft.rename(draft.with_suffix(".mail"))
    except OSError as error:
        log.warning("launchlink: cannot reach the engine's main process: %s", error)
