"""The service that `run` brings along when there is none.

It is a process in a session of its own, so that it goes on while the `run` that started it is
suspended. It ends when that `run` does, however that ends, and another `run` then starts the next.
"""

from __future__ import annotations

import asyncio
import contextlib
import os
import subprocess
import sys
import threading
from collections.abc import Iterator

from launchlink.cli.output import say
from launchlink.cli.serve import keep_serving
from launchlink.model.errors import LaunchlinkError, ServiceError
from launchlink.service import Service
from launchlink.service.locks import try_lock
from launchlink.service.security.listeners import AddressInUse
from launchlink.service.server import default_store
from launchlink.wire.address import find_address, socket_path

_POLL = 0.1
_STOP_WITHIN = 5.0
# What the process prints. Anything else is why it could not start.
_SERVING, _IN_USE = "serving", "in use"


@contextlib.contextmanager
def hosted() -> Iterator[None]:
    """Hosts the default service now, or as soon as the one that another `run` hosts is gone."""
    with contextlib.ExitStack() as stack:
        leaving = threading.Event()

        def take_over() -> None:
            try:
                while not leaving.wait(_POLL) and _ensure_hosted(stack):
                    pass
            except ServiceError as error:
                say(f"cannot take over the service: {error}")

        heir = threading.Thread(target=take_over, daemon=True)
        if _ensure_hosted(stack):
            heir.start()
        try:
            yield
        finally:
            leaving.set()
            if heir.is_alive():
                heir.join()


def _ensure_hosted(stack: contextlib.ExitStack) -> bool:
    """False if a `serve` has the socket. If that restarts, it must find the socket free."""
    # Beside the store, since the socket's folder may be removed.
    path = default_store(find_address()).with_suffix(".host")
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = try_lock(path)
    except OSError as error:
        if os.path.exists(socket_path(find_address())):  # Only a host needs a store.
            return False
        raise ServiceError(f"cannot keep a store in {path.parent}: {error.strerror}") from None
    if not lock:
        return True
    # Not -m, which would import modules from whatever folder this runs in.
    program = f"import sys; sys.path[:] = {sys.path!a}; from {__name__} import main; main()"
    with lock:  # The process holds it from here on.
        service = subprocess.Popen(
            [sys.executable, "-c", program],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            pass_fds=[lock.fileno()],
            start_new_session=True,
            text=True,
        )
    stack.callback(_stop, service)
    assert service.stdout
    if (said := service.stdout.readline().strip()) not in (_SERVING, _IN_USE):
        raise ServiceError(said or "the service ended while it started")
    return said == _SERVING


def _stop(service: subprocess.Popen[str]) -> None:
    try:
        service.communicate(timeout=_STOP_WITHIN)  # It closes the process's input.
    except subprocess.TimeoutExpired:
        service.kill()
        service.wait()


def main() -> None:
    async def serve_until_input_ends() -> None:
        stop = asyncio.Event()
        asyncio.get_running_loop().add_reader(sys.stdin.fileno(), stop.set)
        await keep_serving(Service(), stop, lambda: tell(_SERVING))

    def tell(line: object) -> None:
        with contextlib.suppress(BrokenPipeError):  # The `run` was killed.
            os.write(sys.stdout.fileno(), os.fsencode(f"{line}\n"))

    try:
        asyncio.run(serve_until_input_ends())
    except LaunchlinkError as error:
        tell(_IN_USE if isinstance(error, AddressInUse) else error)
