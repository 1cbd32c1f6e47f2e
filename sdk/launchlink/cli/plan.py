"""The plan command."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import BinaryIO

import click

from launchlink import compare
from launchlink.cli import options, render
from launchlink.cli.output import busy, print_json, print_lines, print_table, say
from launchlink.client import Client
from launchlink.model.declarations import Declaration
from launchlink.model.errors import InvalidInput
from launchlink.model.view import View
from launchlink.planning import CannotPlan, Job, plan_all
from launchlink.planning.commands import whole_command, with_folders
from launchlink.planning.gpus import KINDS
from launchlink.planning.job import declared
from launchlink.support.installed import plannable


@click.command(context_settings={"allow_interspersed_args": False})
@click.option(
    "--gpu", type=click.Choice(KINDS, case_sensitive=False), help="[default: this machine]"
)
@click.option(
    "--manifest",
    "manifests",
    multiple=True,
    type=click.File("rb"),
    help="Kubernetes YAML; - is stdin.",
)
@click.option(
    "--model", "models", multiple=True, metavar="NAME=FOLDER", help="Where a model's config is."
)
@click.option("--name", help="Take the service's declarations for this name.")
@click.option(
    "--python",
    "pythons",
    multiple=True,
    metavar="[ENGINE=]PATH",
    help="Use another environment's engine.",
)
@options.declarations
@options.as_json
@options.address
@click.argument("command", nargs=-1, metavar="[-- COMMAND...]")
def plan(
    gpu: str | None,
    manifests: Sequence[BinaryIO],
    models: Sequence[str],
    name: str | None,
    pythons: Sequence[str],
    wants: options.Wants,
    file_source: str | None,
    as_json: bool,
    address: str | None,
    command: Sequence[str],
) -> None:
    """Show what an engine's COMMAND would run with, using no GPU and no weights.

    Exits 0 if it resolves, 1 if the engine would refuse it, and 2 if it cannot be planned.
    """
    if bool(manifests) == bool(command):
        raise click.UsageError("give either a command after --, or --manifest")
    if manifests:
        with options.needs_extra("manifests"):
            from launchlink.manifests import read_fleet
        jobs, unread = read_fleet(manifests, gpu)
    else:
        jobs, unread = [Job(whole_command(command), gpu=gpu)], {}
    folders = dict(map(_pair, models))
    jobs = [replace(job, command=with_folders(job.command, folders)) for job in jobs]
    standing: list[Declaration] = []
    if name:
        with Client(address, timeout=options.PATIENCE) as client:
            standing = client.declarations()
    jobs = [declared(job, name or "plan", file_source or "plan", wants, standing) for job in jobs]
    engines = plannable()
    python = dict(_pair(p) if p.partition("=")[0] in engines else ("", p) for p in pythons)
    if manifests:
        raise SystemExit(_plan_fleet(jobs, unread, python, as_json))
    with busy("importing the engine and resolving, which takes some seconds"):
        ((_, view),) = plan_all(jobs, python=python)
    if isinstance(view, CannotPlan):
        raise CannotPlan(f"cannot plan: {view}")
    print_json(view.to_json()) if as_json else render.print_view(view)
    if view.phase.ended:
        say(f"error: the boot would stop: {view.reason}")
        raise SystemExit(1)


def _plan_fleet(
    jobs: Sequence[Job], unread: dict[str, str], python: Mapping[str, str], as_json: bool
) -> int:
    say("planning 1 engine" if len(jobs) == 1 else f"planning {len(jobs)} engines")
    views: list[View] = []
    for done, (job, result) in enumerate(plan_all(jobs, python=python), 1):
        if isinstance(result, CannotPlan):
            unread[job.name], verdict = str(result), "cannot be planned"
        else:
            views.append(result)
            verdict = "would be refused" if result.phase.ended else "resolves"
        say(f"[{done}/{len(jobs)}] {job.name} {verdict}")
    views.sort(key=lambda view: view.name)
    findings = compare.check(views, warnings=True)
    if as_json:
        print_json([view.to_json() for view in views])
    elif views:
        print_table(render.fleet(views))
        print_lines("", *render.limits_of(views), "")
    lines = [*map(str, findings), *(f"cannot plan {n}: {why}" for n, why in unread.items())]
    for line in (*lines, render.count_of(findings, views)):
        say(line) if as_json else print_lines(line)
    return 1 if any(not finding.warning for finding in findings) else 2 if unread else 0


def _pair(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not (key and equals and value):
        raise InvalidInput(f"expected NAME=PATH, with both parts, and found {text!r}")
    return key, value
