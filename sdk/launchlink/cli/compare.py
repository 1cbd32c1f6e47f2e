"""The commands that compare views: diff and check."""

from __future__ import annotations

from collections.abc import Sequence

import click

from launchlink import compare
from launchlink.cli import completion, options, render
from launchlink.cli.options import needs_extra
from launchlink.cli.output import print_json, print_lines, print_table, print_wrapped, say, table
from launchlink.cli.outside import is_url
from launchlink.cli.targets import view_of, views_of
from launchlink.client import Client
from launchlink.compare import Difference, Finding
from launchlink.compare.checks import is_judged
from launchlink.compare.differences import Side
from launchlink.model.errors import InvalidInput
from launchlink.model.values import show
from launchlink.model.view import View
from launchlink.wire.retry import check_seconds


@click.command()
@click.argument("a", shell_complete=completion.targets)
@click.argument("b", shell_complete=completion.targets)
@click.option(
    "--all", "per_process", is_flag=True, help="Also ranks, ports, generated seeds and the like."
)
@options.as_json
@options.connected
def diff(client: Client, a: str, b: str, per_process: bool, as_json: bool) -> None:
    """Show the fields in which A and B differ. Each may be anything that `get` takes.

    Exits 1 if there are any.
    """
    views = view_of(client, a), view_of(client, b)
    found = compare.diff(*views, noise=per_process)
    if as_json:
        print_json([difference.to_json() for difference in found])
    else:
        print_lines(
            *(
                f"{x}: {t if '@' in t and not is_url(t) else v.name}, {v.kind} {v.version}"
                for x, t, v in zip("AB", (a, b), views, strict=True)
            )
        )
        _print_differences(found)
    raise SystemExit(bool(found))


def _print_differences(found: Sequence[Difference]) -> None:
    def cells(side: Side | None) -> list[str]:
        return [show(side.value, 30), side.source] if side else ["(absent)", ""]

    def matters(difference: Difference) -> bool:
        only = difference.a or difference.b
        return difference.change == "changed" or bool(only and only.source != "default")

    ordered = sorted(filter(matters, found), key=lambda d: d.change != "changed")
    if ordered:
        print_lines("")
        grid = [[d.field, *cells(d.a), *cells(d.b)] for d in ordered]
        print_table(
            table(
                ["FIELD", "A", "SET IN A BY", "B", "SET IN B BY"],
                grid,
                spare=["SET IN A BY", "SET IN B BY"],
            )
        )
    for change, where in (("added", "B"), ("removed", "A")):
        if keys := [d.field for d in found if d.change == change and not matters(d)]:
            print_lines("", f"Only in {where}, at their defaults ({len(keys)}):")
            print_wrapped(", ".join(keys), indent="  ")
    if not found:
        print_lines("", "No differences.")


@click.command()
@click.argument("targets", nargs=-1, metavar="[NAME_OR_FILE]...", shell_complete=completion.targets)
@click.option(
    "--events", is_flag=True, help="Listen to live KV events, and compare their block size."
)
@click.option(
    "--block-size", type=click.IntRange(1), help="The block size that a router hashes by."
)
@click.option("--timeout", type=click.FloatRange(0), default=30, help="Seconds to listen.")
@options.as_json
@options.connected
def check(
    client: Client,
    targets: Sequence[str],
    events: bool,
    block_size: int | None,
    timeout: float,
    as_json: bool,
) -> None:
    """Check engines, alone and against each other. Exits 1 on a finding, not on a warning.

    A name covers all below it, and none means every engine. A file holds saved views or a plan.
    """
    findings: list[Finding] = []
    present: dict[tuple[str, str], View] = {}
    for target in targets or [""]:
        found = views_of(client, target)
        judged = {(v.name, v.incarnation): v for v in found if is_judged(v)}
        if not judged:  # Nothing to check is no pass.
            latest = max(found, key=lambda view: view.revision, default=None)
            last = f". Last, {latest.name} became {latest.phase}. {latest.reason}" if latest else ""
            where = f" at {target}" if target else ""
            message = f"no live engine{where}{last}".strip()
            findings.append(Finding("absent", message, (target,)))
        present |= judged
    views = list(present.values())
    findings += compare.check(views, block_size=block_size, warnings=True)
    if events:
        findings += _listen(views, check_seconds(timeout))
    faults = [finding for finding in findings if not finding.warning]
    if as_json:
        print_json(
            {
                "ok": not faults,
                "engines": [view.name for view in views],
                "findings": [finding.to_json() for finding in faults],
                "warnings": [finding.to_json() for finding in findings if finding.warning],
            }
        )
    else:
        print_lines(*map(str, findings), render.count_of(findings, views))
    raise SystemExit(bool(faults))


def _listen(views: Sequence[View], timeout: float) -> list[Finding]:
    if any(view.plan for view in views):
        raise InvalidInput("--events needs running engines, not plans")
    with needs_extra("events"):
        from launchlink.compare.events import check_events
    say(f"listening for up to {timeout:g} s; an engine without replay must serve a new prompt")
    return check_events(views, timeout)
