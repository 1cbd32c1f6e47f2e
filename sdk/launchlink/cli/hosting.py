"""The service that `run` brings along when there is none."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator

from launchlink.cli.output import say
from launchlink.model.errors import ServiceError
from launchlink.service import Service, ServiceThread
from launchlink.service.listeners import AddressInUse
from launchlink.service.locks import try_lock
from launchlink.wire.address import runtime_folder

_POLL = 0.1


@contextlib.contextmanager
def hosted() -> Iterator[None]:
    """Hosts the default service now, or as soon as the `run` that hosts it is gone."""
    with contextlib.ExitStack() as stack:
        leaving = threading.Event()

        def take_over() -> None:
            try:
                while not leaving.wait(_POLL) and not _host(stack):
                    pass
            except ServiceError as error:
                say(f"cannot take over the service: {error}")

        heir = threading.Thread(target=take_over, daemon=True)
        if not _host(stack):
            heir.start()
        try:
            yield
        finally:
            leaving.set()
            if heir.is_alive():
                heir.join()


def _host(stack: contextlib.ExitStack) -> bool:
    """False while another `run` is the host."""
    if not (lock := try_lock(runtime_folder() / "run.lock")):
        return False
    with contextlib.ExitStack() as hosting:
        hosting.enter_context(lock)
        try:
            hosting.enter_context(ServiceThread(Service()))
        except AddressInUse:
            return True  # A `serve`. If that restarts, it must find its socket free.
        stack.push(hosting.pop_all())
    return True
