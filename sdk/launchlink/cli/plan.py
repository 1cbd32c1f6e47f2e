"""The plan command."""

from __future__ import annotations

import click

from launchlink.adapters.sglang import plan as planning
from launchlink.cli import options, render
from launchlink.cli.output import busy, print_json, say
from launchlink.planning.gpus import KINDS


@click.command(context_settings={"allow_interspersed_args": False})
@click.option(
    "--gpu", type=click.Choice(KINDS, case_sensitive=False), help="[default: this machine]"
)
@click.option("--python", metavar="PATH", help="Use the SGLang of this other environment.")
@options.declarations
@options.as_json
@click.argument("flags", nargs=-1, required=True, metavar="-- SGLANG_FLAGS...")
def plan(
    gpu: str | None,
    python: str | None,
    wants: options.Wants,
    file_source: str | None,
    as_json: bool,
    flags: list[str],
) -> None:
    """Show what SGLang would resolve, with no GPU, weights or service.

    Exits 1 where the boot would stop.
    """
    with busy("importing SGLang and resolving, which takes some seconds"):
        view = planning.plan(flags, *wants, gpu=gpu, python=python, source=file_source or "plan")
    if as_json:
        print_json(view.to_json())
    else:
        render.print_view(view)
    if view.phase.ended:
        say(f"error: the boot would stop: {view.reason}")
        raise SystemExit(1)
