"""How a plugin stops a boot."""

import contextlib
from collections.abc import Iterator

from launchlink.model.errors import LaunchlinkError


class BootStopped(LaunchlinkError, SystemExit):
    """A program that builds an Engine can catch it. Uncaught, it is one line and status 1."""

    def __init__(self, cause: object) -> None:
        SystemExit.__init__(self, f"launchlink stopped the boot: {cause}")


@contextlib.contextmanager
def in_one_line() -> Iterator[None]:
    try:
        yield
    except BootStopped:
        raise
    except LaunchlinkError as error:
        raise BootStopped(error) from error
