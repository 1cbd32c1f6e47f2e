"""A real service, private to one test."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

from launchlink.service import Service, ServiceThread
from launchlink.service.server import LEASE


@contextlib.contextmanager
def embedded_service(*, lease: float = LEASE) -> Iterator[str]:
    """The address of a service with a private socket and store. It runs on a thread of its own."""
    with tempfile.TemporaryDirectory(prefix="launchlink-") as folder:
        service = Service(f"unix:{folder}/service.sock", Path(folder, "store.db"), lease=lease)
        with ServiceThread(service):
            yield service.address
