"""The run command."""

from __future__ import annotations

import contextlib
import hashlib
import os
import secrets
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NoReturn

import click

from launchlink.cli import options
from launchlink.cli.hosting import hosted
from launchlink.cli.output import say
from launchlink.cli.progress import Progress, what_to_check
from launchlink.cli.signals import Signals
from launchlink.client import Client, EngineProcess
from launchlink.client.child import GRACE, Child
from launchlink.client.launches import new_launch_id
from launchlink.model.declarations import DECLARATION, Declaration
from launchlink.model.errors import LaunchlinkError, NameInUse
from launchlink.model.names import fill
from launchlink.model.view import View
from launchlink.runtime.settings import NOT_HANDED_ON, mode_in
from launchlink.service.locks import try_lock
from launchlink.service.server import LEASE
from launchlink.wire.address import find_address, runtime_folder
from launchlink.wire.declarations import declaration_to_text
from launchlink.wire.retry import Retry

SOURCE = "run"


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
    with contextlib.ExitStack() as stack:
        client = stack.enter_context(Client(address, timeout=options.PATIENCE))
        stack.enter_context(_reserved(client.address, name))
        if not (address or os.environ.get("LAUNCHLINK_ADDRESS")):
            stack.enter_context(hosted())
        signals = Signals(command)
        start = partial(client.start, template, command, *wants, source=file_source or SOURCE)
        engine = _once_vacant(
            name, lambda: stack.enter_context(start(start_new_session=False)), signals
        )
        status = _follow(client, engine, signals)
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
        signals = Signals(command)
        with signals.starting():
            child = Child(command, variables, start_new_session=False)
        return signals.pass_on_to(child)


def _once_vacant(name: str, start: Callable[[], EngineProcess], signals: Signals) -> EngineProcess:
    """An engine that has frozen holds its name until its lease runs out."""
    retry, said = Retry(1.5 * LEASE), False
    while True:
        try:
            with signals.starting():
                return start()
        except NameInUse:
            if retry.expired:
                raise
        if not said:
            said = True
            say(f"{name}: waiting for the engine that holds this name to end")
        time.sleep(retry.pause())


def _follow(client: Client, engine: EngineProcess, signals: Signals) -> int:
    """The status to exit with. Negative for a signal."""
    launch, dropped = engine._launch, threading.Event()

    def is_ours(view: View) -> bool:
        launch.saw(view)
        if (ours := launch.counts(view)) and launch.was_dropped(view) and not dropped.is_set():
            dropped.set()
            engine._child.terminate(GRACE)
            too_late = threading.Timer(GRACE, engine._child.kill)
            too_late.daemon = True
            too_late.start()
        return ours

    with Progress(client.address, engine.name, is_ours) as progress:
        signals.pass_on_to(engine._child)
        status = engine.wait()
    try:
        for view in filter(is_ours, client.list(engine.name, summary=True)):
            if launch.has_attached:
                progress.show(view)
    except LaunchlinkError:
        return status
    if dropped.is_set():
        say(f"error: the engine started without the declaration. {NOT_HANDED_ON}")
        return 1
    if launch.has_attached or (signals.received and status):
        return status
    say(
        "error: the command ended, and no engine had attached, so nothing was declared to one. "
        + (what_to_check(engine.name, client.address) if status == 0 else "See its output above")
    )
    return status or 1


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
