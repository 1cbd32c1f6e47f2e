"""The commands that change declarations: declare and withdraw."""

from __future__ import annotations

import json
from dataclasses import replace

import click

from launchlink.cli import completion, options, render
from launchlink.cli.output import print_json, print_lines, print_table, say
from launchlink.client import Client
from launchlink.model.declarations import Declaration
from launchlink.model.errors import InvalidInput, LaunchlinkError, Rejected, TooLate
from launchlink.model.history import DeclarationChange
from launchlink.model.names import covers
from launchlink.model.precedence import Conflict
from launchlink.model.preview import Preview
from launchlink.support.installed import supported

SOURCE = "cli"


@click.command()
@click.argument("name", required=False, shell_complete=completion.names)
@click.option("--source", help=f"Who declares.  [default: the file's, else {SOURCE}]")
@click.option("--next-start", is_flag=True, help="Although live engines took something else.")
@click.option("--force", is_flag=True, help="Although every known engine would reject it.")
@click.option("--dry-run", is_flag=True, help="Change nothing, and show what would happen.")
@click.option("--restore", type=int, metavar="REVISION", help="Repeat that change of the history.")
@options.declarations_or_listing
@options.as_json
@options.connected
def declare(
    client: Client,
    name: str | None,
    source: str | None,
    file_source: str | None,
    next_start: bool,
    force: bool,
    dry_run: bool,
    restore: int | None,
    wants: options.Wants,
    listed: list[Declaration],
    as_json: bool,
) -> None:
    """Declare for the engines at and below NAME. Replaces what the source declared there.

    With a file from `list --declarations`, leave NAME out to declare each at its own name.
    """
    if name is None and (wants or restore is not None or not listed):
        raise click.UsageError("Missing argument 'NAME'.")
    if name is None:
        wanted = [
            _as_stored(client, Declaration.of(d.name, source or d.source, [d])) for d in listed
        ]
    elif restore is None:
        wants, file_source = options.with_listed(wants, file_source, listed)
        source = (file_source or SOURCE) if source is None else source
        wanted = [Declaration.of(name, source, wants)]
        wanted = [_as_stored(client, wanted[0])] if listed else wanted
    elif wants or listed or source:
        raise click.UsageError("--restore takes its source and its fields from the history")
    else:
        wanted = [_declared_at(client, name, restore)]
    for number, each in enumerate(wanted):
        if any((d.name, d.source) == (each.name, each.source) for d in wanted[:number]):
            raise InvalidInput(f"{each.source} would declare twice at {each.name}")
    if dry_run:
        accepted: list[Declaration] = []
        for each in wanted:
            near = (d for d in accepted if covers(d.name, each.name) or covers(each.name, d.name))
            preview = client.preview(each, after=near)
            if not _show_preview(preview, each, next_start, force, as_json):
                accepted.append(each)
        raise SystemExit(len(accepted) < len(wanted))
    if as_json:
        supported()  # Their variables are printed, so a broken adapter must fail before the write.
    launches = []
    try:
        for each in wanted:
            launches.append(client.declare(each, next_start=next_start, force=force))
    except LaunchlinkError:
        if launches:
            say(f"only the first {len(launches)} of the {len(wanted)} declarations were stored")
        raise
    if as_json:
        made = [{**launch.declaration.to_json(), "env": launch.env} for launch in launches]
        print_json(made if name is None else made[0])
    else:
        print_table(render.declarations(wanted))


def _as_stored(client: Client, listed: Declaration) -> Declaration:
    """JSON does not tell `64` from a command line's "64". What lists alike is the same."""
    printed = json.dumps(listed.to_json(), sort_keys=True)  # As text, in which 2 is not 2.0.
    stored = (replace(each, declared_at=None) for each in client.declarations(listed.name))
    alike = (each for each in stored if json.dumps(each.to_json(), sort_keys=True) == printed)
    return next(alike, listed)


def _declared_at(client: Client, name: str, revision: int) -> Declaration:
    for change in client.history(name):
        if isinstance(change, DeclarationChange) and change.name == name:
            if change.revision == revision and not change.declaration:
                remedy = f"launchlink withdraw {name} --source {change.source}"
                raise InvalidInput(f"revision {revision} is a withdrawal. For that, run `{remedy}`")
            kept = {change.replaced_revision: change.replaced, change.revision: change.declaration}
            if found := kept.get(revision):
                return found
    raise InvalidInput(
        f"the history has no declaration at {name} of revision {revision}. "
        f"See `launchlink history {name}`"
    )


def _show_preview(
    preview: Preview, declared: Declaration, next_start: bool, force: bool, as_json: bool
) -> bool:
    """Whether it would be refused."""
    name = declared.name
    late = [] if next_start else [effect.name for effect in preview.effects if effect.too_late]
    refusals = [
        *([Conflict(name, preview.clashes)] if preview.clashes else []),
        *([TooLate(name, late[:10], len(late))] if late else []),
        *([Rejected(name, preview.rejected)] if preview.rejected and not force else []),
    ]
    if as_json:
        print_json({"ok": not refusals, **preview.to_json()})
    else:
        print_lines(*render.effects(preview.effects) or [f"{name} has no live engine"])
        print_lines(*[f"would be refused: {why}" for why in refusals] or ["would be accepted"])
    return bool(refusals)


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
        hint = f"; these do: {others}" if others else ""
        print_lines(f"{source} has no declaration at {name}{hint}")
