"""The commands that only look: list, get, wait, watch and explain."""

from __future__ import annotations

import click

from launchlink.cli import options, render
from launchlink.cli.output import print_json, print_lines, print_table, say
from launchlink.cli.progress import Progress, what_to_check
from launchlink.client import Client
from launchlink.model.errors import NotReady
from launchlink.model.names import check_name


@click.command("list")
@click.argument("name", default="")
@click.option("--declarations", is_flag=True, help="List declarations instead of engines.")
@options.as_json
@options.connected
def list_(client: Client, name: str, declarations: bool, as_json: bool) -> None:
    """List the engines at and below NAME, or all of them."""
    if declarations:
        declared = client.declarations(name)
        documents, grid = [d.to_json() for d in declared], render.declarations(declared)
    else:
        views = client.list(name, summary=not as_json)
        documents, grid = [view.to_json() for view in views], render.fleet(views)
    if as_json:
        print_json(documents)
    elif documents:
        print_table(grid)
    else:
        say(f"no {'declarations' if declarations else 'engines'}{f' at {name}' * bool(name)}")


@click.command()
@click.argument("name")
@options.as_json
@options.connected
def get(client: Client, name: str, as_json: bool) -> None:
    """Show what the engine NAME runs with."""
    view = client.get(name)
    if as_json:
        print_json(view.to_json())
    else:
        render.print_view(view)


@click.command()
@click.argument("name")
@click.option("--count", type=click.IntRange(1), help="Wait for this many at and below NAME.")
@click.option("--timeout", type=click.FloatRange(0), help="Give up after this many seconds.")
@options.as_json
@options.connected
def wait(
    client: Client, name: str, count: int | None, timeout: float | None, as_json: bool
) -> None:
    """Wait until the engine NAME is ready. Exits 1 if its boot fails."""
    check_name(name)
    try:
        with Progress(client.address, name, lambda view: bool(count) or view.name == name):
            if count:
                views = client.ready_under(name, count, timeout=timeout)
            else:
                views = [client.ready(name, timeout=timeout)]
    except NotReady as error:
        if not error.views:
            say(what_to_check(name, client.address))
        raise
    if as_json:
        print_json([view.to_json() for view in views] if count else views[0].to_json())
    else:
        print_lines(*map(render.one_line, views))


@click.command()
@click.argument("name", default="")
@click.option("--summary", is_flag=True, help="Leave the fields out of the JSON.")
@options.as_json
@options.connected
def watch(client: Client, name: str, summary: bool, as_json: bool) -> None:
    """Print the engines at and below NAME, then a line for each change."""
    for view in client.watch(name, summary=summary or not as_json):
        if as_json:
            print_json(view.to_json(), indent=None)
        else:
            print_lines(f"{view.revision:>4}  {render.one_line(view)}")


@click.command()
@click.argument("name")
@click.argument("field")
@options.as_json
@options.connected
def explain(client: Client, name: str, field: str, as_json: bool) -> None:
    """Tell how FIELD of the engine NAME came by its value."""
    explanation = client.get(name).explain(field)
    if as_json:
        print_json(explanation.to_json())
    else:
        print_lines(*str(explanation).split("\n"))
