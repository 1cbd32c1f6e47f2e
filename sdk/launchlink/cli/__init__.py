"""The `launchlink` command."""

from __future__ import annotations

from typing import Any

import click

from launchlink import __version__
from launchlink.cli import compare, completion, copy_plugin, declare, events, plan, read, run, serve
from launchlink.cli.output import say
from launchlink.model.errors import InvalidInput, LaunchlinkError


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except LaunchlinkError as error:
            say(f"error: {error}")
            ctx.exit(2 if isinstance(error, InvalidInput) else 1)
        except KeyboardInterrupt:
            ctx.exit(130)


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"]},
    commands=[
        *(serve.serve, copy_plugin.copy_plugin, run.run, declare.declare, declare.withdraw),
        *(read.list_, read.get, read.wait, read.watch, read.explain, read.history),
        *(events.events, plan.plan, compare.diff, compare.check, completion.completion),
    ],
)
@click.version_option(__version__)
def main() -> None:
    """Declare what an inference engine must run with, and read what it really runs with."""
