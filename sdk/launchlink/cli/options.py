"""Options that several commands share."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

import click

from launchlink.client import Client
from launchlink.model.declarations import Declaration, Want, prefer, require
from launchlink.model.errors import InvalidInput
from launchlink.model.features import (
    ForwardPassMetrics,
    GpuMemoryService,
    KvEvents,
    Snapshot,
)
from launchlink.model.values import Untyped

Command = Callable[..., Any]
Wants = list[Want]

_SWITCHES = {"snapshot": Snapshot(), "gms": GpuMemoryService(), "fpm": ForwardPassMetrics()}

# Enough to ride out a restart of the service, and short enough for a person who mistyped.
PATIENCE = 3.0

address = click.option(
    "--address",
    metavar="ADDRESS",
    help="unix:PATH, or HOST:PORT,...  [default: LAUNCHLINK_ADDRESS, or your own socket]",
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print plain JSON.")


@contextlib.contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """For imports of packages that are optional."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise InvalidInput(f"this needs {error.name}: pip install 'launchlink[{extra}]'") from None


def connected(command: Command) -> Command:
    """Gives the command a `client`."""

    @address
    @functools.wraps(command)
    def with_client(address: str | None, **arguments: Any) -> Any:
        with Client(address, timeout=PATIENCE) as client:
            return command(client=client, **arguments)

    return with_client


def declarations(command: Command) -> Command:
    """Gives the command `wants`, and the `file_source` if a file names one."""

    @declarations_or_listing
    @functools.wraps(command)
    def with_one(
        wants: Wants, file_source: str | None, listed: list[Declaration], **rest: Any
    ) -> Any:
        wants, file_source = with_listed(wants, file_source, listed)
        return command(wants=wants, file_source=file_source, **rest)

    return with_one


def with_listed(
    wants: Wants, source: str | None, listed: list[Declaration]
) -> tuple[Wants, str | None]:
    if listed[1:]:
        raise InvalidInput(
            f"the file lists {len(listed)} declarations. `declare` takes them all, if given no name"
        )
    return [*wants, *listed], source or next((each.source for each in listed), None)


def declarations_or_listing(command: Command) -> Command:
    """Also gives it what is `listed` in files that `list --declarations` printed."""
    pairs: dict[str, Any] = {"multiple": True, "metavar": "FIELD=VALUE"}

    @click.option("--require", "required", **pairs, help="Must hold, or the boot stops.")
    @click.option("--prefer", "preferred", **pairs, help="Yields to the operator and the engine.")
    @click.option("--snapshot", is_flag=True, help="Make the engine fit to be checkpointed.")
    @click.option("--gms", is_flag=True, help="Load weights through the GPU memory service.")
    @click.option("--fpm", is_flag=True, help="Publish forward-pass metrics.")
    @click.option("--kv-events", is_flag=True, help="Publish KV events, to this user and host.")
    @click.option("--kv-events-port", type=int, metavar="PORT", help="Publish them over TCP.")
    @click.option(
        "-f",
        "--file",
        "files",
        multiple=True,
        type=click.File("rb"),
        help="YAML or JSON; - is stdin.",
    )
    @functools.wraps(command)
    def with_wants(
        required: list[str], preferred: list[str], files: list[BinaryIO], **rest: Any
    ) -> Any:
        from launchlink.cli.files import read_declarations  # Commands that only read need no YAML.

        wants: Wants = [feature for switch, feature in _SWITCHES.items() if rest.pop(switch)]
        private, port = rest.pop("kv_events"), rest.pop("kv_events_port")
        wants += [KvEvents(port)] if private or port is not None else []
        wants += [require(**_pair("--require", text)) for text in required]
        wants += [prefer(**_pair("--prefer", text)) for text in preferred]
        read = [read_declarations(file, file.name) for file in files]
        wants += [want for file in read for want in file.wants]
        if len(sources := sorted({file.source for file in read if file.source})) > 1:
            raise InvalidInput(f"the files name different sources: {', '.join(sources)}")
        listed = [declaration for file in read for declaration in file.listed]
        return command(wants=wants, file_source=next(iter(sources), None), listed=listed, **rest)

    return with_wants


def _pair(option: str, text: str) -> dict[str, Untyped]:
    key, equals, value = text.partition("=")
    if not equals:
        raise InvalidInput(f"{option} takes FIELD=VALUE, such as page_size=64")
    return {key: Untyped(value)}
