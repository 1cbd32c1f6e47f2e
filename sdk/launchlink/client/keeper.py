"""The process between a launcher and its command. It is run by path, and imports nothing of ours.

Linux gives an orphan to the nearest ancestor that has asked to be a subreaper. This process asks,
and starts nothing else. So its descendants are exactly the command and all that the command has
started, whatever group or session they have moved to, and it ends when the last of them has.

On its socket it reads the arguments for `Popen`, as a line of JSON. It then writes two pickles:
the command's process id, or the exception if it cannot start; and later the command's status.
"""

import contextlib
import ctypes
import json
import os
import pickle
import signal
import subprocess
import sys

_SET_PARENT_DEATH_SIGNAL = 1
_GET_PARENT_DEATH_SIGNAL = 2
_SET_CHILD_SUBREAPER = 36
_LEFT_ALONE = {signal.SIGKILL, signal.SIGSTOP, signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU}


def main(channel: int) -> None:
    def tell(message: object) -> None:
        with contextlib.suppress(OSError):  # The launcher was killed.
            os.write(channel, pickle.dumps(message))

    def prctl(option: int, value: int) -> None:
        if libc.prctl(option, ctypes.c_ulong(value), 0, 0, 0):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))

    def before_command() -> None:
        """The launcher's options were applied to the keeper. The command leads what that leads."""
        prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)
        if os.getsid(0) == os.getppid():
            os.setsid()
        elif os.getpgrp() == os.getppid():
            os.setpgid(0, 0)

    def pass_on_if_orphaned(number: int, _: object) -> None:
        if os.getppid() != launcher_id and command.returncode is None:
            os.kill(command.pid, number)

    launcher_id, on_death = os.getppid(), ctypes.c_int()
    libc = ctypes.CDLL(None, use_errno=True)
    os.set_inheritable(channel, False)
    # A signal to the whole group is meant for the command, which inherits no handler.
    for number in signal.valid_signals() - _LEFT_ALONE:
        if number == signal.SIGCHLD or signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, lambda *_: None)
    try:
        with open(channel, "rb", closefd=False) as launcher:
            arguments = json.loads(launcher.readline())
        prctl(_SET_CHILD_SUBREAPER, 1)
        command = subprocess.Popen(
            **arguments,
            close_fds=False,
            preexec_fn=before_command,
        )
        # A launcher's `preexec_fn` may have asked for a signal at the launcher's death.
        prctl(_GET_PARENT_DEATH_SIGNAL, ctypes.addressof(on_death))
        if on_death.value and on_death.value not in _LEFT_ALONE:
            signal.signal(on_death.value, pass_on_if_orphaned)
    except Exception as error:
        tell(error)
        return
    # Whoever reads one of the command's pipes must see it end.
    for held in set(map(int, os.listdir("/proc/self/fd"))) - {channel}:
        with contextlib.suppress(OSError):
            os.close(held)
    tell(command.pid)
    with contextlib.suppress(ChildProcessError):
        while True:
            process, status = os.wait()
            if process == command.pid and command.returncode is None:
                command.returncode = os.waitstatus_to_exitcode(status)
                tell(command.returncode)


if __name__ == "__main__":
    main(int(sys.argv[1]))
