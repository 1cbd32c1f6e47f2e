"""The commands that change declarations: declare and withdraw."""

from __future__ import annotations

import click

from launchlink.cli import completion, options, render
from launchlink.cli.output import print_json, print_lines, print_table
from launchlink.client import Client

SOURCE = "cli"


@click.command()
@click.argument("name", shell_complete=completion.names)
@click.option("--source", help=f"Who declares.  [default: the file's, else {SOURCE}]")
@click.option("--next-start", is_flag=True, help="Although live engines took something else.")
@options.declarations
@options.as_json
@options.connected
def declare(
    client: Client,
    name: str,
    source: str | None,
    file_source: str | None,
    next_start: bool,
    wants: options.Wants,
    as_json: bool,
) -> None:
    """Declare for the engines at and below NAME. Replaces what the source declared there."""
    source = (file_source or SOURCE) if source is None else source
    launch = client.declare(name, *wants, source=source, next_start=next_start)
    if as_json:
        print_json({**launch.declaration.to_json(), "env": launch.env})
    else:
        print_table(render.declarations([launch.declaration]))


@click.command()
@click.argument("name", shell_complete=completion.names)
@click.option("--source", default=SOURCE, show_default=True, help="Who declared.")
@options.as_json
@options.connected
def withdraw(client: Client, name: str, source: str, as_json: bool) -> None:
    """Withdraw what the source declared at NAME."""
    removed = client.withdraw(name, source=source)
    if as_json:
        print_json({"name": name, "source": source, "removed": removed})
    elif removed:
        print_lines(f"withdrew the declaration of {source} at {name}")
    else:
        others = ", ".join(d.source for d in client.declarations(name) if d.name == name)
        print_lines(
            f"{source} has no declaration at {name}" + f"; these do: {others}" * bool(others)
        )
