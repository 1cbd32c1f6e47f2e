"""An engine's process, and all that it starts."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from typing import Any

from launchlink.model.errors import InvalidInput

GRACE = 30.0
Command = Sequence[str | os.PathLike[str]]


class Child:
    """Unless `start_new_session` is False, it leads a process group, which ends when it does."""

    def __init__(self, command: Command, env: Mapping[str, str], **options: Any) -> None:
        if isinstance(command, str) or not command:
            raise InvalidInput("a command is a list of words, such as ['vllm', 'serve', 'MODEL']")
        self._leads = options.setdefault("start_new_session", True)
        self._lock = threading.RLock()  # So that no signal goes to an id that has been given up.
        self.ended: Future[int] = Future()
        self.ended.set_running_or_notify_cancel()  # Now no waiter can cancel it.
        self.process = subprocess.Popen(command, env=env, **options)
        threading.Thread(target=self._reap, name="launchlink-child", daemon=True).start()

    def signal(self, number: int) -> None:
        with self._lock, contextlib.suppress(ProcessLookupError):
            if self.process.returncode is None:
                os.kill(self.process.pid, number)

    def kill(self) -> None:
        """Returns once it has ended."""
        self.signal(signal.SIGKILL)
        self.ended.result()

    def _reap(self) -> None:
        with contextlib.suppress(ChildProcessError):
            os.waitid(os.P_PID, self.process.pid, os.WEXITED | os.WNOWAIT)
        with self._lock:
            if self._leads:  # A worker that is left behind would keep its GPU.
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(self.process.pid, signal.SIGKILL)
            status = self.process.wait()
        self.ended.set_result(status)
