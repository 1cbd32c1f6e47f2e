"""The commands that only look: list, get, wait, watch, explain and history."""

from __future__ import annotations

import click

from launchlink.cli import completion, options, printed_views, render
from launchlink.cli.output import Table, at_terminal, print_json, print_lines, print_table, say
from launchlink.cli.progress import Progress, what_to_check
from launchlink.cli.targets import view_of
from launchlink.client import Client
from launchlink.model.client_errors import NotReady
from launchlink.model.names import check_name

_prefix = click.argument("name", default="", shell_complete=completion.names)
_summary = click.option("--summary", is_flag=True, help="Leave the fields out of the JSON.")


@click.command("list")
@_prefix
@click.option("--declarations", is_flag=True, help="List declarations instead of engines.")
@_summary
@options.as_json
@options.connected
def list_(client: Client, name: str, declarations: bool, summary: bool, as_json: bool) -> None:
    """List the engines at and below NAME, or all: a table, or in a pipe JSON lines."""
    for_people = at_terminal() and not as_json
    if declarations:
        _list_declarations(client, name, as_json, for_people)
    elif as_json:
        printed_views.print_array(client._listing(name, summary))
    elif not for_people:
        printed_views.print_listing(client._listing(name, summary))
    elif views := client.list(name, summary=True):
        print_table(render.fleet(views))
    else:
        say(f"no engines{_at(name)}. Start one with `launchlink run`")


def _list_declarations(client: Client, name: str, as_json: bool, for_people: bool) -> None:
    found = client.declarations(name)
    if as_json:
        print_json([declaration.to_json() for declaration in found])
    elif not for_people:
        for declaration in found:
            print_json(declaration.to_json(), indent=None)
    elif found:
        print_table(render.declarations(found))
    else:
        say(f"no declarations{_at(name)}. Make one with `launchlink declare`")


@click.command()
@click.argument("name", shell_complete=completion.targets)
@click.option("--all", "every_field", is_flag=True, help="Also the fields at their defaults.")
@options.as_json
@options.connected
def get(client: Client, name: str, every_field: bool, as_json: bool) -> None:
    """Show what the engine NAME runs with. NAME may also be NAME@REVISION, a file or a URL."""
    view = view_of(client, name)
    if as_json:
        printed_views.print_one(view)
    else:
        render.print_view(view, every_field=every_field)


@click.command()
@click.argument("name", shell_complete=completion.names)
@click.option("--count", type=click.IntRange(1), help="Wait for this many at and below NAME.")
@click.option("--current", is_flag=True, help="Only engines that run what is declared now count.")
@click.option("--timeout", type=click.FloatRange(0), help="Give up after this many seconds.")
@options.as_json
@options.connected
def wait(
    client: Client,
    name: str,
    count: int | None,
    current: bool,
    timeout: float | None,
    as_json: bool,
) -> None:
    """Wait until the engine NAME is ready. Exits 1, with the reason, if it will not be."""
    check_name(name)
    try:
        with Progress(client.address, name, lambda view: bool(count) or view.name == name):
            if count:
                views = client.ready_under(name, count, timeout=timeout, current=current)
            else:
                views = [client.ready(name, timeout=timeout, current=current)]
    except NotReady as error:
        if not (error.views or error.missing):
            say(what_to_check(name, client.address))
        elif not count and all(view.name != name for view in error.views):
            say(f"no engine has the name {name} itself. For those below it, pass --count")
        raise
    if as_json and count:
        printed_views.print_array(views)
    elif as_json:
        printed_views.print_one(views[0])
    else:
        print_lines(*map(render.one_line, views))


@click.command()
@_prefix
@_summary
@options.as_json
@options.connected
def watch(client: Client, name: str, summary: bool, as_json: bool) -> None:
    """Follow the engines at and below NAME: a live table, or in a pipe JSON lines."""
    if as_json or not at_terminal():
        printed_views.print_stream(client.watch(name, summary=summary))
        return
    from rich.live import Live  # Which is slow to import.

    views = {view.name: view for view in client.list(name, summary=True)}

    def fleet() -> Table | str:
        # Those that run come first, in case the screen is too short for all.
        now = sorted(views.copy().values(), key=lambda view: (not view.phase.live, view.name))
        return render.fleet(now) if now else "No engines yet. Ctrl-C ends the watch."

    with Live(get_renderable=fleet, refresh_per_second=4):
        for view in client.watch(name, summary=True):
            views[view.name] = view


@click.command()
@click.argument("name", shell_complete=completion.targets)
@click.argument("field", shell_complete=completion.fields)
@options.as_json
@options.connected
def explain(client: Client, name: str, field: str, as_json: bool) -> None:
    """Tell how FIELD of NAME came by its value. NAME may be anything that `get` takes."""
    explanation = view_of(client, name).explain(field)
    if as_json:
        print_json(explanation.to_json())
    else:
        print_lines(*str(explanation).split("\n"))


@click.command()
@_prefix
@options.as_json
@options.connected
def history(client: Client, name: str, as_json: bool) -> None:
    """List who changed the declarations for NAME, and the engines that ran there, oldest first."""
    entries = client.history(name)
    if as_json:
        print_json([entry.to_json() for entry in entries])
    elif entries:
        print_table(render.history(entries))
    else:
        say(f"no history is kept{_at(name)}")


def _at(name: str) -> str:
    return f" at {name}" if name else ""
