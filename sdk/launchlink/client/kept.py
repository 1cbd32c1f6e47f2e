"""A `Popen` whose command runs under `keeper.py`, so that all that it starts can be found."""

from __future__ import annotations

import contextlib
import json
import os
import pickle
import signal
import socket
import subprocess
import sys
import threading
from collections import defaultdict
from pathlib import Path
from typing import Any

from launchlink.wire.retry import as_timeout

_KEEPER = [sys.executable, "-I", "-S", str(Path(__file__).with_name("keeper.py"))]
# The keeper is started with the other options, and the command inherits their effect.
_FOR_THE_COMMAND = (
    *("env", "cwd", "shell", "executable", "restore_signals"),
    *("user", "group", "extra_groups", "process_group"),
)


class KeptProcess(subprocess.Popen[bytes]):
    """Its `pid`, pipes and status are the command's. One thread must call `follow`."""

    def __init__(self, command: list[Any], **options: Any) -> None:
        arguments = {key: options.pop(key) for key in _FOR_THE_COMMAND if key in options}
        request = json.dumps({**arguments, "args": command}, default=os.fsdecode).encode() + b"\n"
        self._exited = threading.Event()
        ours, theirs = socket.socketpair()
        with ours:
            with theirs:
                if options.get("close_fds", True) or options.get("pass_fds"):
                    options["pass_fds"] = (*options.get("pass_fds", ()), theirs.fileno())
                else:
                    theirs.set_inheritable(True)
                keeper = [*_KEEPER, str(theirs.fileno())]
                super().__init__(keeper, **options)
            self.keeper = self.pid
            ours.settimeout(None)  # Whatever this program's default is.
            self._messages = ours.makefile("rb")
            try:
                with contextlib.suppress(ConnectionError):
                    ours.sendall(request)
                started = self._read(otherwise=OSError(0, "the process that starts it has died"))
                if isinstance(started, Exception):
                    raise started
            except BaseException:
                self._abandon()
                raise
        self.args, self.pid = command, started

    def poll(self) -> int | None:
        return self.returncode

    def wait(self, timeout: float | None = None) -> int:
        if not self._exited.wait(as_timeout(timeout)):
            raise subprocess.TimeoutExpired(self.args, timeout or 0)
        return self.returncode

    def follow(self) -> int:
        """Waits for the command itself. If its keeper is killed, so is the command."""
        with self._messages:
            status: int = self._read(otherwise=-int(signal.SIGKILL))
        self.returncode = status
        self._exited.set()
        return status

    def all_have_ended(self) -> bool:
        """Once true, the keeper's id may be another's, and `descendants` must not be used."""
        try:
            return os.waitpid(self.keeper, os.WNOHANG)[0] != 0
        except ChildProcessError:  # This program ignores SIGCHLD, or waits for any child.
            return True

    def descendants(self) -> dict[int, int]:
        """The command and all that it has started, if they still run, each with its parent."""
        children = defaultdict(list)
        for process in filter(str.isdigit, os.listdir("/proc")):
            with contextlib.suppress(OSError, ValueError):
                stat = Path("/proc", process, "stat").read_bytes()
                _, parent, *_ = stat.rpartition(b") ")[2].split()
                children[int(parent)].append(int(process))
        found: dict[int, int] = {}
        parents = [self.keeper]
        for each in parents:
            found |= dict.fromkeys(below := children.pop(each, []), each)
            parents += below
        return found

    def children_of_keeper(self) -> set[int]:
        """The command, and those of its descendants whose parents have ended."""
        return {process for process, parent in self.descendants().items() if parent == self.keeper}

    def _read(self, otherwise: Any) -> Any:
        try:
            return pickle.load(self._messages)
        except (EOFError, ConnectionError):
            return otherwise

    def _abandon(self) -> None:
        """After a start that has failed, or was interrupted."""
        for process in (*self.descendants(), self.keeper):
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.kill(process, signal.SIGKILL)
        self.returncode = super().wait()
        for pipe in filter(None, (self._messages, self.stdin, self.stdout, self.stderr)):
            pipe.close()
