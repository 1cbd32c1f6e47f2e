"""An engine's process, and all that it starts."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from launchlink.client.calls import check_timeout
from launchlink.model.errors import InvalidInput

GRACE = 30.0
_POLL = 0.05
Command = Sequence[str | os.PathLike[str]]


class Child:
    """Unless `start_new_session` is False, it leads a process group, which ends when it does."""

    def __init__(self, command: Command, env: Mapping[str, str], **options: Any) -> None:
        if isinstance(command, str) or not command:
            raise InvalidInput("a command is a list of words, such as ['vllm', 'serve', 'MODEL']")
        self._leads = options.setdefault("start_new_session", True)
        self._lock = threading.RLock()  # So that no signal goes to an id that has been given up.
        self._deadline = 0.0
        self.ended: Future[int] = Future()
        self.ended.set_running_or_notify_cancel()  # Now no waiter can cancel it.
        self.process = subprocess.Popen(command, env=env, **options)
        threading.Thread(target=self._reap, name="launchlink-child", daemon=True).start()

    def signal(self, number: int) -> None:
        with self._lock, contextlib.suppress(ProcessLookupError):
            if self.process.returncode is None:
                os.kill(self.process.pid, number)

    def terminate(self, grace: float) -> None:
        """What it leaves behind gets the rest of this time, as the engine under a script does."""
        self._deadline = time.monotonic() + check_timeout(grace)
        self.signal(signal.SIGTERM)

    def kill(self) -> None:
        self._deadline = 0.0
        self.signal(signal.SIGKILL)

    def _reap(self) -> None:
        with contextlib.suppress(ChildProcessError):
            os.waitid(os.P_PID, self.process.pid, os.WEXITED | os.WNOWAIT)
        if self._leads:  # A worker that is left behind would keep its GPU.
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process.pid, signal.SIGTERM)
                while time.monotonic() < self._deadline and _has_members(self.process.pid):
                    time.sleep(_POLL)
                os.killpg(self.process.pid, signal.SIGKILL)
        with self._lock:
            status = self.process.wait()
        self.ended.set_result(status)


def _has_members(group: int) -> bool:
    """A process that has ended, and that nobody has waited for, does not count."""
    for process in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, ValueError):
            stat = Path("/proc", process, "stat").read_bytes()
            state, _, its_group, *_ = stat.rpartition(b") ")[2].split()
            if int(its_group) == group and state != b"Z":
                return True
    return False
