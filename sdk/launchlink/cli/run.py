"""The run command."""

from __future__ import annotations

import contextlib
import hashlib
import os
import secrets
import signal
import subprocess
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NoReturn

import click

from launchlink.cli import options
from launchlink.cli.hosting import hosted
from launchlink.cli.output import say
from launchlink.cli.progress import Progress, what_to_check
from launchlink.client import Client
from launchlink.client.calls import environment, exited, exited_unattached, new_launch_id
from launchlink.model.declarations import Declaration
from launchlink.model.errors import LaunchlinkError, NameInUse
from launchlink.model.names import fill
from launchlink.model.precedence import Conflict, clashes, seal
from launchlink.model.resolution import unanswered
from launchlink.model.view import View
from launchlink.runtime.settings import DECLARATION, NOT_HANDED_ON, mode_in
from launchlink.service.locks import try_lock
from launchlink.service.server import LEASE
from launchlink.wire.address import find_address, runtime_folder
from launchlink.wire.declarations import declaration_to_text
from launchlink.wire.retry import Retry

SOURCE = "run"

_POLL = 0.05
_FROM_THE_KEYBOARD = (signal.SIGINT, signal.SIGQUIT)
_PASSED_ON = (*_FROM_THE_KEYBOARD, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)


@click.command(context_settings={"allow_interspersed_args": False})
@click.option("--name", help="The engine's name.  [default: a fresh one]")
@click.option("--observe", is_flag=True, help="Only report: change nothing, and never stop it.")
@options.declarations
@options.address
@click.argument("command", nargs=-1, required=True)
def run(
    name: str | None,
    observe: bool,
    wants: options.Wants,
    file_source: str | None,
    address: str | None,
    command: list[str],
) -> None:
    """Run COMMAND as the engine, with a declaration that binds it alone.

    With no address and no service, it hosts one meanwhile.
    """
    template = f"run/{secrets.token_hex(4)}" if name is None else name
    if observe or mode_in(os.environ) == "observe":
        _exit_with(_observe(template, file_source or SOURCE, wants, address, command))
    name = fill(template, os.environ)
    declaration, launch_id = Declaration.of(name, file_source or SOURCE, wants), new_launch_id()
    with contextlib.ExitStack() as stack:
        client = stack.enter_context(Client(address, timeout=options.PATIENCE))
        variables = _environment(declaration, client.address, launch_id)
        variables["LAUNCHLINK_ENGINE"] = template  # A restored copy fills it in anew.
        stack.enter_context(_reserved(client.address, name))
        if not (address or os.environ.get("LAUNCHLINK_ADDRESS")):
            stack.enter_context(hosted())
        _await_vacancy(client, name)
        _check_conflicts(declaration, client.declarations(name))
        status = _launch(client, declaration, launch_id, command, variables)
    _exit_with(status)


def _exit_with(status: int) -> NoReturn:
    raise SystemExit(128 - status if status < 0 else status)


def _observe(
    template: str, source: str, wants: options.Wants, address: str | None, command: Sequence[str]
) -> int:
    """The command runs whatever is wrong with the service or the name. Its engine says what is."""
    declaration, launch_id = Declaration.of("run", source, wants), new_launch_id()
    variables = {**os.environ, "LAUNCHLINK_ENGINE": template, "LAUNCHLINK_MODE": "observe"}
    variables |= {
        "LAUNCHLINK_LAUNCH": launch_id,
        **({"LAUNCHLINK_ADDRESS": address} if address else {}),
    }
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(LaunchlinkError):
            declaration = replace(declaration, name=fill(template, os.environ))
            variables[DECLARATION] = "" if declaration.empty else declaration_to_text(declaration)
            found = variables["LAUNCHLINK_ADDRESS"] = find_address(address)
            if not (address or os.environ.get("LAUNCHLINK_ADDRESS")):
                stack.enter_context(hosted())
            stack.enter_context(
                Progress(found, declaration.name, lambda v: v.launch_id == launch_id)
            )
        return _execute(command, variables, threading.Event())[0]


def _environment(declaration: Declaration, address: str, launch_id: str) -> dict[str, str]:
    """The declaration travels with the command. The service never holds it, so none is left."""
    handed = "" if declaration.empty else declaration_to_text(declaration)
    expected = set(os.environ.get("LAUNCHLINK_EXPECT", "").replace(",", " ").split())
    expected = expected | {DECLARATION} if handed else expected - {DECLARATION}
    return {
        **os.environ,
        **environment(declaration, address, launch_id),
        DECLARATION: handed,
        "LAUNCHLINK_EXPECT": ",".join(sorted(expected)),
    }


def _check_conflicts(ours: Declaration, existing: Sequence[Declaration]) -> None:
    """The engine would find these too, but only after it has started."""
    standing = [
        # Ours does not replace one of the same source and name, so it must agree with that too.
        replace(d, source=f"{d.source} (standing)")
        if (d.name, d.source) == (ours.name, ours.source)
        else d
        for d in seal(ours.name, existing)
    ]
    if found := clashes(ours, standing):
        raise Conflict(ours.name, found)


def _await_vacancy(client: Client, name: str) -> None:
    """An engine that has frozen holds its name until its lease runs out."""

    def held() -> bool:
        views = client.list(name, summary=True)
        return any(v.name == name and v.phase.live and v.mode == "enforce" for v in views)

    retry = Retry(1.5 * LEASE)
    if held():
        say(f"{name}: waiting for the engine that holds this name to end")
    while held():
        if retry.expired:
            raise NameInUse(name)
        time.sleep(retry.pause())


def _launch(
    client: Client,
    declaration: Declaration,
    launch_id: str,
    command: Sequence[str],
    variables: Mapping[str, str],
) -> int:
    """The status to exit with. Negative for a signal."""
    name, lost, attached = declaration.name, threading.Event(), threading.Event()

    def follows(view: View) -> bool:
        """Also stops the command if its engine has reported, and has no receipts for us."""
        if view.launch_id != launch_id:
            return False
        attached.set()  # By the end, another engine may have its name.
        if view.host and unanswered([declaration], view.receipts):
            lost.set()
        return True

    with Progress(client.address, name, follows) as progress:
        status, interrupted = _execute(command, variables, lost)
    try:
        ours = list(filter(follows, client.list(name, summary=True)))
        for view in ours:
            client._call(exited(view, status))
        if not attached.is_set():
            client._call(exited_unattached(name, launch_id, status))
    except LaunchlinkError as error:
        say(f"could not tell the service that {name} has exited: {error}")
        return status
    for view in ours:
        if view.phase.ended:
            progress.show(view)
    if lost.is_set():
        say(f"error: the engine started without the declaration. {NOT_HANDED_ON}")
        return 1
    if attached.is_set() or interrupted:
        return status
    say(
        "error: the command ended, and no engine had attached, so nothing was declared to one. "
        + (what_to_check(name, client.address) if status == 0 else "See its output above")
    )
    return status or 1


def _execute(
    command: Sequence[str], variables: Mapping[str, str], stop: threading.Event
) -> tuple[int, bool]:
    """The command's status, and whether a signal asked it to stop."""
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
        started = subprocess.Popen(command, env=variables)
    except OSError as error:
        say(f"error: cannot run {command[0]}: {error.strerror}")
        return 127 if isinstance(error, FileNotFoundError) else 126, True
    child, early = started, list(received)
    for missed in early:
        child.send_signal(missed)
    # Not one long wait: a signal that another thread takes, as after a suspension, would not end
    # it, and Python runs handlers only in this thread.
    terminated = False
    while child.poll() is None:
        if stop.is_set() and not terminated:
            terminated = True
            child.terminate()
        time.sleep(_POLL)
    return child.returncode, bool(received) and child.returncode != 0


def _in_foreground() -> bool:
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False


@contextlib.contextmanager
def _reserved(address: str, name: str) -> Iterator[None]:
    """Refuses a second run of one name at once, and not after its engine has loaded."""
    digest = hashlib.sha256(os.fsencode(f"{address} {name}")).hexdigest()[:16]
    path = runtime_folder() / f"name-{digest}.lock"
    if not (lock := try_lock(path)):
        raise NameInUse(name)
    with lock:
        try:
            yield
        finally:
            path.unlink(missing_ok=True)
