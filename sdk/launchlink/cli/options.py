"""Options that several commands share."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import click

from launchlink.client import Client
from launchlink.model.declarations import Fields, prefer, require
from launchlink.model.errors import InvalidInput
from launchlink.model.features import Feature, ForwardPassMetrics, GpuMemoryService, Snapshot
from launchlink.model.values import Untyped

Command = Callable[..., Any]
Wants = list[Feature | Fields]

# Enough to ride out a restart of the service, and short enough for a person who mistyped.
PATIENCE = 3.0

address = click.option(
    "--address", metavar="unix:PATH", help="The service.  [default: LAUNCHLINK_ADDRESS, or yours]"
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print plain JSON.")


def connected(command: Command) -> Command:
    """Gives the command a `client`."""

    @address
    @functools.wraps(command)
    def with_client(address: str | None, **arguments: Any) -> Any:
        with Client(address, timeout=PATIENCE) as client:
            return command(client=client, **arguments)

    return with_client


def declarations(command: Command) -> Command:
    """Gives the command `wants`."""
    pairs: dict[str, Any] = {"multiple": True, "metavar": "FIELD=VALUE"}

    @click.option("--require", "required", **pairs, help="Must hold, or the boot stops.")
    @click.option("--prefer", "preferred", **pairs, help="Yields to the operator and the engine.")
    @click.option("--snapshot", is_flag=True, help="Make the engine fit to be checkpointed.")
    @click.option("--gms", is_flag=True, help="Load weights through the GPU memory service.")
    @click.option("--fpm", is_flag=True, help="Publish forward-pass metrics.")
    @functools.wraps(command)
    def with_wants(
        required: list[str], preferred: list[str], snapshot: bool, gms: bool, fpm: bool, **rest: Any
    ) -> Any:
        switches = {Snapshot(): snapshot, GpuMemoryService(): gms, ForwardPassMetrics(): fpm}
        wants: Wants = [feature for feature, on in switches.items() if on]
        wants += [require(**_pair("--require", text)) for text in required]
        wants += [prefer(**_pair("--prefer", text)) for text in preferred]
        return command(wants=wants, **rest)

    return with_wants


def _pair(option: str, text: str) -> dict[str, Untyped]:
    key, equals, value = text.partition("=")
    if not equals:
        raise InvalidInput(f"{option} takes FIELD=VALUE, such as page_size=64")
    return {key: Untyped(value)}
