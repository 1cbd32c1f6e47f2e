"""The plan command."""

from __future__ import annotations

import itertools
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import BinaryIO

import click

from launchlink import compare
from launchlink.adapters.sglang.plan import command_for
from launchlink.cli import options, render
from launchlink.cli.output import busy, print_json, print_lines, print_table, say
from launchlink.client import Client
from launchlink.model.declarations import Declaration
from launchlink.model.errors import InvalidInput
from launchlink.model.precedence import seal
from launchlink.model.view import View
from launchlink.planning import CannotPlan, Job, plan_all
from launchlink.planning.gpus import KINDS
from launchlink.planning.job import launch_of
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
    unread: dict[str, str] = {}
    jobs = _from_manifests(manifests, gpu, unread) if manifests else [_from_command(command, gpu)]
    folders = dict(_pair(text) for text in models)
    jobs = [replace(job, command=_with_folders(job.command, folders)) for job in jobs]
    names = [_name_of(job, name or "plan", bool(manifests)) for job in jobs]
    standing: list[Declaration] = []
    if name:
        with Client(address, timeout=options.PATIENCE) as client:
            standing = client.declarations()
    jobs = [
        replace(
            job,
            declaration=Declaration.of(at, file_source or "plan", wants),
            standing=seal(at, standing),
        )
        for job, at in zip(jobs, names, strict=True)
    ]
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
    say(f"planning {len(jobs)} engine{'s' * (len(jobs) != 1)}")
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


def _from_command(words: Sequence[str], gpu: str | None) -> Job:
    """SGLang's flags may stand alone, and so may a whole command in one pair of quotes."""
    if len(words) == 1 and launch_of(split := words[0].split()) and split[1:]:
        try:
            words = shlex.split(words[0])
        except ValueError as error:
            raise InvalidInput(f"cannot split the command into words: {error}") from None
    bare = words[0].startswith("-") or (
        all(w.startswith("-") for w in words[1:2])
        and not words[0].startswith("python")
        and "/bin/" not in words[0]
    )
    return Job(command_for(words) if bare and not launch_of(words) else words, gpu=gpu)


def _from_manifests(
    files: Sequence[BinaryIO], gpu: str | None, unread: dict[str, str]
) -> list[Job]:
    with options.needs_extra("manifests"):
        from launchlink.manifests import read_manifest
    if not (found := read_manifest(files, gpu)):
        raise CannotPlan("cannot plan: no container in the manifest runs an engine")
    jobs: dict[str, Job] = {}
    for each in found:
        names = (each.name + f"#{number}" * (number > 1) for number in itertools.count(1))
        name = next(name for name in names if name not in jobs and name not in unread)
        if isinstance(each, Job):
            jobs[name] = replace(each, name=name)
        else:
            unread[name] = each.why
    return list(jobs.values())


def _name_of(job: Job, name: str, in_manifest: bool) -> str:
    """What decides its declarations. In a manifest, its own name up to any placeholder."""
    parts = (job.engine_name or "").split("/")
    fixed = "/".join(itertools.takewhile(lambda part: "{" not in part and "\0" not in part, parts))
    return fixed if in_manifest and fixed else name


def _with_folders(command: Sequence[str], folders: Mapping[str, str]) -> list[str]:
    """Each model's name becomes its folder, except as the name that it is served under."""
    words = list(command)
    for at, (before, word) in enumerate(zip(["", *command], command, strict=False)):
        for model, folder in folders.items():
            flag, equals, value = word.rpartition("=")
            if (flag or before).startswith("--served"):
                continue
            if value == model:
                words[at] = flag + equals + folder
            elif f'"{model}"' in word:
                words[at] = words[at].replace(f'"{model}"', f'"{folder}"')
    return words


def _pair(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not (key and equals and value):
        raise InvalidInput(f"expected NAME=PATH, with both parts, and found {text!r}")
    return key, value
