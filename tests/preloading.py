"""Starts Python processes that have their slow imports done already.

Imports are most of the cost of a `launchlink` command, and of each process of a real engine.
So when a process is started with a `Template`'s variable, it is forked from that template,
which has imported those modules and nothing else. It then takes the command, variables, folder
and files that it was started with, and runs its own code from the first line.

It is a true child of its starter, since engines signal their parents and kill their children. The
template forks twice, and the starter adopts the orphan. Only an ancestor can, so a process that
starts others in this way has a copy of the template as its own child.
"""

import _posixsubprocess
import ctypes
import fcntl
import gc
import importlib
import json
import os
import runpy
import site
import socket
import subprocess
import sys
import tempfile
import threading
import time
from typing import NamedTuple

VARIABLE = "TESTS_PRELOAD"
_SET_CHILD_SUBREAPER = 36
_MOST_FILES = 250

_fork_exec = _posixsubprocess.fork_exec
_prctl = ctypes.CDLL(None).prctl
_starting = threading.Lock()
_templates = {}  # The socket of each, by the id of its parent and the variable's value.
_owner = None  # The process that may start new templates, at the price of the imports.


class Start(NamedTuple):
    command: list[str]
    env: dict[str, str]
    cwd: str
    numbers: list[int]
    """The descriptor that each of the files sent along is to have."""
    group: int | None
    """The process group to join, or 0 for its own. None is a session of its own."""
    parent: int


class Template(NamedTuple):
    python: str
    modules: list[str]
    env: dict[str, str]
    """What it needs to import them, beside this process's variables."""
    only: str | None = None
    """Serves no command but `python -m ONLY`, and not what that starts."""

    def variable(self):
        return {VARIABLE: json.dumps(self)}

    def serves(self, command, env, cwd):
        if len(command) < 2 or command[0] != self.python:
            return False
        if not self.only:  # An option of the interpreter's own, or a folder, needs a real start.
            return command[1] in ("-m", "-c") or os.path.isfile(command[1])
        # Another copy of the program, such as an earlier release, must not be swapped for this one.
        same = settings(env) == self.env and not os.path.exists(f"{cwd}/{self.only}")
        return same and command[1:3] == ["-m", self.only]


def settings(env):
    """The variables that Python, gRPC and protobuf read as they load."""
    prefixes = ("PYTHON", "LANG", "LC_", "GRPC_", "PROTOCOL_BUFFERS_")
    return {name: value for name, value in env.items() if name.startswith(prefixes)}


def enable():
    """For what this process starts with `subprocess` or `multiprocessing`."""
    global _owner
    _owner = os.getpid()
    _intercept_starts()


def for_children(command):
    """For a launcher that does not fork from a template. The command imports the modules itself,
    and only the processes that it starts are spared that."""
    return [command[0], __file__, *command[1:]]


def _intercept_starts():
    subprocess._fork_exec = _posixsubprocess.fork_exec = _start


def _start(*call):
    command, _, _, kept, cwd, variables, stdin, _, _, stdout, _, stderr, _, errors = call[:14]
    new_session, preexec = call[15], next(filter(callable, call[16:]), None)
    group = call[16] if sys.version_info >= (3, 11) else -1
    command, cwd = list(map(os.fsdecode, command)), os.path.abspath(cwd or ".")
    env = dict(os.environ)
    if variables is not None:
        env = dict(os.fsdecode(variable).split("=", 1) for variable in variables)
    preloaded = env.get(VARIABLE)
    at_hand = preloaded and (os.getpid() == _owner or (os.getpid(), preloaded) in _templates)
    if preexec or not at_hand or not Template(*json.loads(preloaded)).serves(command, env, cwd):
        return _fork_exec(*call)
    files = {n: n if given == -1 else given for n, given in enumerate([stdin, stdout, stderr])}
    files |= {number: number for number in kept if number != errors}
    if new_session:
        group = None
    elif group == -1:
        group = os.getpgrp()
    start = Start(command, env, cwd, list(files), group, os.getpid())
    with _starting:
        template = _template_for(preloaded)
        _prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        try:
            socket.send_fds(template, [json.dumps(start).encode()], list(files.values()))
            return int(template.recv(16))
        finally:
            _prctl(_SET_CHILD_SUBREAPER, 0, 0, 0, 0)


def _template_for(preloaded):
    if (key := (os.getpid(), preloaded)) not in _templates:
        python, _, env, _ = json.loads(preloaded)
        _templates[key], theirs = _socket_pair()
        env = {**os.environ, **env, VARIABLE: preloaded}
        with theirs:  # It ends when this socket does, which is when this process ends.
            files = [(os.POSIX_SPAWN_DUP2, theirs.fileno(), 0)]
            os.posix_spawn(python, [python, __file__], env, file_actions=files)
    return _templates[key]


def _socket_pair():
    return socket.socketpair(type=socket.SOCK_SEQPACKET)


def _serve(orders, preloaded):
    """The template's life. It returns only in a process that was ordered, with what to run."""
    while True:
        order, files, _, _ = socket.recv_fds(orders, 1 << 18, _MOST_FILES)
        if not order:
            os._exit(0)
        if middle := os.fork():
            _close(files)
            os.waitpid(middle, 0)
            continue
        if os.fork():
            os._exit(0)
        start = Start(*json.loads(order))
        _await_adoption(start.parent)
        os.setsid() if start.group is None else os.setpgid(0, start.group)
        orders.send(str(os.getpid()).encode())
        orders.close()
        if not Template(*json.loads(preloaded)).only and (orders := _copy(preloaded, start)):
            _close(files)
            continue
        _take_files(files, start.numbers)
        return start


def _copy(preloaded, start):
    """Forks a template for this process's children. Gives its socket in it, and None here."""
    ours, theirs = _socket_pair()
    with ours:
        if not os.fork():
            return theirs
        theirs.close()
        number = _above(ours.fileno(), start.numbers)
    _templates[os.getpid(), preloaded] = socket.socket(fileno=number)
    _intercept_starts()
    return None


def _await_adoption(parent):
    while os.getppid() != parent:
        os.kill(parent, 0)  # Raises if it has died meanwhile.
        time.sleep(0.001)


def _close(files):
    for file in files:
        os.close(file)


def _above(file, numbers):
    return fcntl.fcntl(file, fcntl.F_DUPFD_CLOEXEC, max(numbers) + 1)


def _take_files(files, numbers):
    moved = [_above(file, numbers) for file in files]
    _close(files)
    for file, number in zip(moved, numbers, strict=True):
        os.dup2(file, number)
    _close(moved)


def _run(start, standard_path):
    """Does what the interpreter does with a command."""
    os.chdir(start.cwd)
    os.environ.clear()
    os.environ.update(start.env)
    tempfile.tempdir = None
    sys.stdout.reconfigure(line_buffering=os.isatty(1))
    _, program, *words = start.command
    first = {"-m": start.cwd, "-c": ""}.get(program, os.path.dirname(os.path.realpath(program)))
    sys.path[:] = [*_python_path(), *standard_path]
    importlib.invalidate_caches()
    sys.modules.pop("sitecustomize", None)
    site.execsitecustomize()
    sys.path.insert(0, first)
    if program == "-m":
        sys.argv = words
        runpy.run_module(words[0], run_name="__main__", alter_sys=True)
    elif program == "-c":
        sys.argv = ["-c", *words[1:]]
        main = sys.modules["__main__"] = type(sys)("__main__")
        exec(words[0], vars(main))
    else:
        sys.argv = [program, *words]
        runpy.run_path(program, run_name="__main__")


def _python_path():
    return [entry for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry]


def _main(command):
    """With no command it is a template, whose orders come on its standard input."""
    preloaded = os.environ[VARIABLE]
    del sys.path[0]  # This file's folder, whose modules would shadow others.
    standard_path = [entry for entry in sys.path if entry not in _python_path()]
    gc.disable()
    for module in Template(*json.loads(preloaded)).modules:
        importlib.import_module(module)
    gc.freeze()  # Else each fork copies most of the heap at its first collection.
    gc.set_threshold(50_000)  # The default spends a fifth of the later imports on collecting.
    gc.enable()
    start = Start([sys.executable, *command], dict(os.environ), os.getcwd(), [0, 1, 2], 0, 0)
    if orders := _copy(preloaded, start) if command else socket.socket(fileno=os.dup(0)):
        with open(os.devnull, "r+") as nothing:
            for number in (0, 1, 2):
                os.dup2(nothing.fileno(), number)
        start = _serve(orders, preloaded)
    _run(start, standard_path)


if __name__ == "__main__":
    _main(sys.argv[1:])
