"""An engine's command, which has ended only when all that it started has.

A worker that is left behind would keep its GPU, and an engine under a script would go on serving.
So once the command itself has exited, each process gets SIGTERM as soon as its parent is gone.
That leaves an engine to end its own workers. When the time is up, all get SIGKILL.
"""

from __future__ import annotations

import contextlib
import os
import signal
import threading
import time
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Future
from typing import Any

from launchlink.client.kept import KeptProcess
from launchlink.model.names import check_command
from launchlink.wire.retry import check_seconds

GRACE = 30.0
# For what is left by a command that nobody had asked to end.
_LEFT_BEHIND = 1.0
_FIRST_POLL, _LONGEST_POLL = 0.002, 0.1
Command = Sequence[str | os.PathLike[str]]


class Child:
    """Unless `start_new_session` is False, it leads a session, and a terminal's signals miss it."""

    def __init__(self, command: Command, env: Mapping[str, str], **options: Any) -> None:
        check_command(command)
        options.setdefault("start_new_session", True)
        self.grace = _LEFT_BEHIND
        """Seconds from the command's exit until the rest are killed."""
        self.survivors: list[int] = []
        """Those that this user may not signal, as under sudo. It has ended without them."""
        self.ended: Future[int] = Future()
        self.ended.set_running_or_notify_cancel()  # Now no waiter can cancel it.
        self._lock = threading.RLock()  # So that no signal goes to an id that has been given up.
        self._over = self._killed = False
        try:
            self.process = KeptProcess(list(command), env=dict(env), **options)
        except OSError as error:
            # A `preexec_fn` lets gRPC run in the fork, which it now and then aborts.
            if error.errno or not options.get("preexec_fn"):
                raise
            self.process = KeptProcess(list(command), env=dict(env), **options)
        threading.Thread(target=self._reap, name="launchlink-child", daemon=True).start()

    def signal(self, number: int) -> None:
        """To the command or, once that has exited, to the orphans that it has left."""
        with self._lock:
            tops = set() if self._over else self.process.children_of_keeper()
            _send(number, tops & {self.process.pid} if self.process.returncode is None else tops)

    def signal_other_groups(self, number: int) -> None:
        """To those of its processes that a signal to this program's own group has missed."""
        with self._lock:
            for process in {} if self._over else self.process.descendants():
                with contextlib.suppress(ProcessLookupError):
                    if os.getpgid(process) != os.getpgrp():
                        _send(number, [process])

    def terminate(self, grace: float) -> None:
        self.grace = check_seconds(grace, "grace")
        if self.process.returncode is None:  # Else the rest have had their SIGTERM.
            self.signal(signal.SIGTERM)

    def kill(self) -> None:
        with self._lock:
            self._killed = True
            refused = _send(signal.SIGKILL, {} if self._over else self.process.descendants())
            if self.process.pid in refused and self.process.returncode is None:
                raise PermissionError(f"may not signal the process {self.process.pid}")

    def _reap(self) -> None:
        status = self.process.follow()
        exited_at, pause = time.monotonic(), _FIRST_POLL
        warned: set[int] = set()
        while not self._over:
            time.sleep(pause)
            pause = min(2 * pause, _LONGEST_POLL)
            with self._lock:
                if self.process.all_have_ended():
                    self._over = True
                elif self._killed or time.monotonic() >= exited_at + self.grace:
                    self._kill_the_rest()
                else:
                    orphans = self.process.children_of_keeper()
                    _send(signal.SIGTERM, orphans - warned)
                    warned = orphans
        self.ended.set_result(status)

    def _kill_the_rest(self) -> None:
        parents = self.process.descendants()
        refused = _send(signal.SIGKILL, parents)
        # A process that was killed stays listed until its parent waits for it.
        if refused and all(p in refused or parents[p] in refused for p in parents):
            self.survivors, self._over = refused, True


def _send(number: int, processes: Iterable[int]) -> list[int]:
    """Gives those that this user may not signal."""
    refused = []
    for process in processes:
        try:
            with contextlib.suppress(ProcessLookupError):
                os.kill(process, number)
        except PermissionError:
            refused.append(process)
    return refused
