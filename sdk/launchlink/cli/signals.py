"""Passes the signals that `run` gets on to its command."""

from __future__ import annotations

import contextlib
import os
import signal
from collections.abc import Iterator, Sequence
from concurrent import futures

from launchlink.cli.output import say
from launchlink.client.child import GRACE, Child

_POLL = 0.05
_FROM_THE_KEYBOARD = (signal.SIGINT, signal.SIGQUIT)
_PASSED_ON = (*_FROM_THE_KEYBOARD, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)


class Signals:
    def __init__(self, command: Sequence[str]) -> None:
        self.received: list[int] = []
        self._program = command[0]
        self._child: Child | None = None
        for number in _PASSED_ON:
            if signal.getsignal(number) is not signal.SIG_IGN:  # As under nohup.
                signal.signal(number, self._receive)

    @contextlib.contextmanager
    def starting(self) -> Iterator[None]:
        """Exits as a shell would, if a signal came first or the command cannot be run."""
        if self.received:
            raise SystemExit(128 + self.received[0])
        try:
            yield
        except OSError as error:
            say(f"error: cannot run {self._program}: {error.strerror}")
            raise SystemExit(127 if isinstance(error, FileNotFoundError) else 126) from None

    def pass_on_to(self, child: Child) -> int:
        """Until it ends. Gives its status."""
        self._child, early = child, list(self.received)
        for missed in early:
            child.grace = GRACE
            child.signal(missed)
        # Not one long wait: a signal that another thread takes, as after a suspension, would not
        # end it, and Python runs handlers only in this thread.
        while not child.ended.done():
            futures.wait([child.ended], _POLL)
        return child.ended.result()

    def _receive(self, number: int, _: object) -> None:
        self.received.append(number)
        if not self._child:
            return
        self._child.grace = GRACE  # If this ends a script, the engine under it has time to drain.
        # A terminal has signalled the command already, and a second SIGINT forces many to quit.
        if not (number in _FROM_THE_KEYBOARD and _in_foreground()):
            self._child.signal(number)
        elif self.received.count(number) > 1:  # The first did not end it, as under `timeout`.
            self._child.signal_other_groups(number)


def _in_foreground() -> bool:
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
