"""The `launchlink` command."""

from __future__ import annotations

import pkgutil
from typing import Any

import click

from launchlink import __version__
from launchlink.cli.output import say
from launchlink.model.errors import InvalidInput, LaunchlinkError

# Only the command that runs is imported: all of them take three times as long as gRPC.
COMMANDS = {
    "check": "compare:check",
    "completion": "completion:completion",
    "copy-plugin": "copy_plugin:copy_plugin",
    "declare": "declare:declare",
    "diff": "compare:diff",
    "events": "events:events",
    "explain": "read:explain",
    "get": "read:get",
    "history": "read:history",
    "list": "read:list_",
    "plan": "plan:plan",
    "run": "run:run",
    "serve": "serve:serve",
    "wait": "read:wait",
    "watch": "read:watch",
    "withdraw": "declare:withdraw",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        # For a name that it does not know, click suggests one of those that are loaded.
        for each in [name] if name in COMMANDS else COMMANDS:
            self.add_command(pkgutil.resolve_name(f"{__name__}.{COMMANDS[each]}"))
        return super().get_command(ctx, name)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except LaunchlinkError as error:
            say(f"error: {error}")
            ctx.exit(2 if isinstance(error, InvalidInput) else 1)
        except BrokenPipeError:  # click ends quietly.
            raise
        except OSError as error:  # Such as a full disk.
            say(f"error: {error}")
            ctx.exit(1)
        except KeyboardInterrupt:
            ctx.exit(130)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
def main() -> None:
    """Declare what an inference engine must run with, and read what it really runs with."""
