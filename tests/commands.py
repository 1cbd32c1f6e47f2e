"""Runs the command line in a pipe or at a terminal."""

import contextlib
import fcntl
import json
import os
import pty
import select
import struct
import subprocess
import termios

from tests.support import LAUNCHLINK, PATIENCE, process


def launchlink(*arguments, status=0, **options):
    result = subprocess.run(
        [*LAUNCHLINK, *arguments], capture_output=True, text=True, timeout=300, **options
    )
    assert result.returncode == status, result.stderr
    assert "Traceback" not in result.stderr
    return result


def as_json(command, *arguments, **options):
    return json.loads(launchlink(command, "--json", *arguments, **options).stdout)


@contextlib.contextmanager
def terminal(*arguments, columns=120, **env):
    """A function that reads the screen's output until it holds some text, or to its end."""
    screen, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 40, columns, 0, 0))
    inherited = {k: v for k, v in os.environ.items() if k not in ("COLUMNS", "NO_COLOR")}
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], theirs)

    def read(text=None):
        shown = b""
        with contextlib.suppress(OSError):  # The other side has closed.
            while text is None or text.encode() not in shown:
                assert select.select([screen], [], [], PATIENCE)[0], shown
                shown += os.read(screen, 65536)
        return shown.decode()

    with process([*LAUNCHLINK, *arguments], env={**inherited, "TERM": "xterm", **env}, **streams):
        os.close(theirs)
        yield read
    os.close(screen)


def at_terminal(*arguments, **options):
    with terminal(*arguments, **options) as read:
        return read()
