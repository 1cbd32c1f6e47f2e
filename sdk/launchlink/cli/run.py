"""The run command."""

from __future__ import annotations

import contextlib
import hashlib
import os
import secrets
import signal
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence

import click

from launchlink.cli import options
from launchlink.cli.hosting import hosted
from launchlink.cli.output import say
from launchlink.cli.progress import Progress, what_to_check
from launchlink.client import Client, Launch
from launchlink.model.declarations import Declaration
from launchlink.model.errors import LaunchlinkError, NameInUse
from launchlink.model.names import fill
from launchlink.service.locks import try_lock
from launchlink.service.server import LEASE
from launchlink.wire.address import runtime_folder
from launchlink.wire.retry import Retry

SOURCE = "run"

_FROM_THE_KEYBOARD = (signal.SIGINT, signal.SIGQUIT)
_PASSED_ON = (*_FROM_THE_KEYBOARD, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)


@click.command(context_settings={"allow_interspersed_args": False})
@click.option("--name", help="The engine's name.  [default: a fresh one]")
@options.declarations
@options.address
@click.argument("command", nargs=-1, required=True)
def run(
    name: str | None,
    wants: options.Wants,
    file_source: str | None,
    address: str | None,
    command: list[str],
) -> None:
    """Declare, run COMMAND as the engine, and withdraw when it exits.

    With no address and no service, it hosts one meanwhile.
    """
    name = fill(f"run/{secrets.token_hex(4)}" if name is None else name, os.environ)
    source = file_source or SOURCE
    Declaration.of(name, source, wants)  # Bad input starts nothing.
    with contextlib.ExitStack() as stack:
        client = stack.enter_context(Client(address, timeout=options.PATIENCE))
        stack.enter_context(_reserved(client.address, name))
        if not (address or os.environ.get("LAUNCHLINK_ADDRESS")):
            stack.enter_context(hosted())
        _await_vacancy(client, name)
        status = _launch(client.declare(name, *wants, source=source), command)
    raise SystemExit(128 - status if status < 0 else status)


def _await_vacancy(client: Client, name: str) -> None:
    """An engine that was killed holds its name until its lease runs out."""

    def held() -> bool:
        return any(v.name == name and v.phase.live for v in client.list(name, summary=True))

    retry = Retry(1.5 * LEASE)
    if held():
        say(f"{name}: waiting for the engine that holds this name to end")
    while held():
        if retry.expired:
            raise NameInUse(name)
        time.sleep(retry.pause())


def _launch(launch: Launch, command: Sequence[str]) -> int:
    """The status to exit with. Negative for a signal."""
    address, declaration = launch.address, launch.declaration
    # Whoever types this command line is the engine's operator.
    allowed = [os.environ.get("LAUNCHLINK_ALLOW", ""), *declaration.require, *declaration.prefer]
    environment = {**os.environ, **launch.env, "LAUNCHLINK_ALLOW": ",".join(filter(None, allowed))}
    with Progress(address, launch.name, lambda view: view.launch_id == launch.id) as progress:
        status, interrupted = _execute(command, environment)
    try:
        ours = [
            v for v in launch.client.list(launch.name, summary=True) if v.launch_id == launch.id
        ]
        for view in ours:
            launch.client.exited(view, status)
        launch.withdraw()
    except LaunchlinkError as error:
        say(f"could not withdraw the declaration of {declaration.source} at {launch.name}: {error}")
        return status
    for view in ours:
        if view.phase.ended:
            progress.show(view)
    if ours or interrupted:
        return status
    say(
        "error: the command ended, and no engine had attached, so nothing was declared to one. "
        + (what_to_check(launch.name, address) if status == 0 else "See its output above")
    )
    return status or 1


def _execute(command: Sequence[str], environment: Mapping[str, str]) -> tuple[int, bool]:
    """The command's status, and whether it was asked to stop."""
    child: subprocess.Popen[bytes] | None = None
    received: list[int] = []

    def pass_on(number: int, _: object) -> None:
        received.append(number)
        # A terminal has signalled the command already, and a second SIGINT forces many to quit.
        if child and not (number in _FROM_THE_KEYBOARD and _in_foreground()):
            child.send_signal(number)

    for number in _PASSED_ON:
        if signal.getsignal(number) is not signal.SIG_IGN:  # As under nohup.
            signal.signal(number, pass_on)
    try:
        started = subprocess.Popen(command, env=environment)
    except OSError as error:
        say(f"error: cannot run {command[0]}: {error.strerror}")
        return 127 if isinstance(error, FileNotFoundError) else 126, True
    child, early = started, list(received)
    for missed in early:
        child.send_signal(missed)
    return child.wait(), bool(received) and child.returncode != 0


def _in_foreground() -> bool:
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False


@contextlib.contextmanager
def _reserved(address: str, name: str) -> Iterator[None]:
    """Two runs of one name would overwrite, and then withdraw, each other's declaration."""
    digest = hashlib.sha256(os.fsencode(f"{address} {name}")).hexdigest()[:16]
    path = runtime_folder() / f"name-{digest}.lock"
    if not (lock := try_lock(path)):
        raise NameInUse(name)
    with lock:
        try:
            yield
        finally:
            path.unlink(missing_ok=True)
