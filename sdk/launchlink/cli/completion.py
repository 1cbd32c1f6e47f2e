"""Shell completion."""

from __future__ import annotations

import glob
from collections.abc import Callable, Iterable

import click
from click.shell_completion import CompletionItem, get_completion_class

from launchlink.cli.targets import view_of
from launchlink.client import Client
from launchlink.model.errors import LaunchlinkError


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(ctx: click.Context, shell: str) -> None:
    """Print the script that completes commands, names and fields.

    For example, in ~/.bashrc: eval "$(launchlink completion bash)"
    """
    script = get_completion_class(shell)
    assert script
    click.echo(script(ctx.find_root().command, {}, "launchlink", "_LAUNCHLINK_COMPLETE").source())


def names(ctx: click.Context, _: click.Parameter, start: str) -> list[CompletionItem]:
    return _offer(ctx, start, lambda client: (view.name for view in client.list(summary=True)))


def targets(ctx: click.Context, parameter: click.Parameter, start: str) -> list[CompletionItem]:
    if not (live := names(ctx, parameter, start)):
        return [CompletionItem(start, type="file")]
    return [*live, *map(CompletionItem, sorted(glob.glob(f"{glob.escape(start)}*.json")))]


def fields(ctx: click.Context, _: click.Parameter, start: str) -> list[CompletionItem]:
    return _offer(ctx, start, lambda client: view_of(client, ctx.params["name"]).raw)


def _offer(
    ctx: click.Context, start: str, ask: Callable[[Client], Iterable[str]]
) -> list[CompletionItem]:
    try:
        with Client(ctx.params.get("address"), timeout=0.3) as client:
            return [CompletionItem(word) for word in ask(client) if word.startswith(start)]
    except LaunchlinkError:  # A tab key is no place for an error.
        return []
