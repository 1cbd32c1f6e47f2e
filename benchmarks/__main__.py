"""Measures launchlink beside what a team would use without it, and prints the ratios."""

import json
import statistics
import sys
import traceback
from collections import defaultdict
from functools import partial

import click
from rich.console import Console

from benchmarks import (
    against_etcd,
    commands,
    costly,
    greedy,
    growth,
    hard_times,
    in_engines,
    plans,
    sides,
    streams,
)
from launchlink.cli.output import table
from tests.support import find_tool

_STORES = ("SQLite", "etcd")
_FLEETS = ("2,000 engines", "2,000 unlike engines")
# For each figure: its unit, the ratio that it must reach, and the aim.
DELIVERY = ("ms", 1.2, 0.6)
GOALS = {
    "Delivery to 100 watchers, summaries": ("ms", 1, 0.5),
    "Delivery to 100 watchers, full views": DELIVERY,
    "Delivery to 1,000 watchers, summaries": DELIVERY,
    "Delivery to 1,000 watchers, full views": DELIVERY,
    "A burst of 100 changes": ("ms", 0.3, 0.1),
    "Memory with 1,000 watchers": ("MB", 0.5, 0.3),
    "Durable reports a second": ("/s", 0.8, 1.2),
    "One get": ("ms", 0.5, 0.2),
    "The plugin in a boot": ("s", 0.006, 0.002),
    "A namespace read": ("ns", 1.5, 1),
    "KV events a second, from 1 socket": ("/s", 0.6, 0.9),
    "KV events a second, from 100 sockets": ("/s", 0.6, 0.9),
    "Hashes of 32,000 tokens, as SGLang": ("ms", 1.5, 1),
    "Hashes of 32,000 tokens, as vLLM": ("ms", 1.5, 1),
    "Ten plans of SGLang": ("s", 2, 1.5),
    "Ten plans of vLLM": ("s", 2, 1.5),
    "10,000 engines: one report": ("ms", 1.5, 1),
    "10,000 engines: memory for each": ("kB", 1.5, 1),
    "10,000 engines: sync for each": ("µs", 1.5, 1),
    "A declaration above 4,000: CPU for each": ("µs", 1.5, 1),
    "8,000 dead pods: memory for each": ("kB", 1.5, 1),
    "8,000 dead pods: memory of a wait": ("MB", 2, 1),
    **{
        f"2,000 at once on {store}: {what} for each": ("ms", 1.5, 1)
        for store in _STORES
        for what in ("boot", "return")
    },
    **{f"Greedy callers on {store}: another's boot": ("ms", 10, 2) for store in _STORES},
    "A crafted declaration of 120 KB, against a plain one": ("ms", 6, 2),
    "A search for secrets, against four of a quarter its size": ("ms", 1.5, 1),
    "A costly request, against four of a quarter its size": ("ms", 1.5, 1),
    "launchlink --version": ("ms", 1.5, 1),
    **{
        name: goal
        for engines in _FLEETS
        for name, goal in {
            f"list --json of {engines}": ("s", 2, 0.5),
            f"list --json of {engines}: growth of memory": ("MB", 1.5, 1.1),
            f"check of {engines}": ("s", 1, 0.5),
        }.items()
    },
    **{f"2,000 engines: {call}": ("ms", 15, 10) for call in commands.GROWING},
    # These have no baseline, and their goals are in their unit.
    **{f"list --json of {engines}: memory": ("MB", 200, 100) for engines in _FLEETS},
    "The costliest request": ("s", 1, 0.2),
    **{
        f"Greedy callers on {store}: {what}": goal
        for store in _STORES
        # The first two are etcd's default quota, and the chart's limit.
        for what, goal in {
            "the store": ("MB", 2147, 1400),
            "the service's memory": ("MB", 2147, 1400),
            "a restart": ("s", 30, 10),
        }.items()
    },
    "A killed engine, until a watcher knows": ("s", 2, 0.3),
    "The service's CPU for 1,000 idle engines": ("cores", 0.05, 0.01),
    "The service's CPU for 10,000 idle engines": ("cores", 0.5, 0.1),
    "A real view in the store": ("kB", 17, 4),
    "etcd after 2,000 boots of one name": ("MB", 256, 128),
    "etcd after 20,000 boots of one name": ("MB", 256, 128),
}
_UNITS = {"s": 1, "ms": 1e-3, "µs": 1e-6, "ns": 1e-9, "kB": 1e3, "MB": 1e6, "/s": 1, "cores": 1}


def on_both_sides(measure, turn):
    order = [sides.Launchlink, sides.JsonInEtcd][:: -1 if turn % 2 else 1]
    found = {side: measure(side) for side in order}
    return {k: (ours, found[sides.JsonInEtcd][k]) for k, ours in found[sides.Launchlink].items()}


def _deliveries(turn):
    return {
        name: pair
        for count in (100, 1000)
        for summary in (True, False)
        for name, pair in on_both_sides(
            partial(against_etcd.delivery, count=count, summary=summary), turn
        ).items()
    }


MEASURES = {
    "sglang": lambda _: in_engines.sglang(),
    "kit": lambda _: in_engines.namespace_read(),
    "events": streams.events,
    "hashes": lambda _: streams.hashes(),
    "plans": lambda _: plans.plans(),
    "delivery": _deliveries,
    "burst": partial(on_both_sides, against_etcd.burst),
    "writes": partial(on_both_sides, against_etcd.writes),
    "growth": lambda _: growth.growth(),
    "version": lambda _: commands.version(),
    "list": lambda _: commands.listing(),
    "list-unlike": lambda _: commands.listing(alike=False),
    "calls": lambda _: commands.each_call(),
    "costly": costly.costly,
    "kill": lambda _: hard_times.kill(),
    "size": lambda _: hard_times.stored_size(),
    "declare": lambda _: hard_times.declaration_above_many(),
    "dead": lambda _: hard_times.dead_pods(),
    "loop": lambda _: hard_times.crash_loop(),
    "herd": lambda _: hard_times.herds("SQLite"),
    "etcd-herd": lambda _: hard_times.herds("etcd"),
    "greedy": lambda _: greedy.greedy("SQLite"),
    "etcd-greedy": lambda _: greedy.greedy("etcd"),
}
# These take minutes, or do not vary.
ONCE = ("list-unlike", "calls", "size", "declare", "dead", "loop", "herd", "etcd-herd")
ONCE += ("greedy", "etcd-greedy")


def summarize(name, pairs):
    unit, must, aim = GOALS[name]
    ours, theirs = zip(*pairs, strict=True)
    figure = statistics.median(ours) / _UNITS[unit]
    row = {"measure": name, "unit": unit, "launchlink": figure, "must": must, "aim": aim}
    if theirs[0] is not None:
        ratios = [a / b for a, b in pairs]
        row["baseline"] = statistics.median(theirs) / _UNITS[unit]
        row |= {"ratio": statistics.median(ratios), "least": min(ratios), "most": max(ratios)}
    reached = [
        goal for goal in (must, aim) if (row.get("ratio", figure) - goal) * (aim - must) >= 0
    ]
    return {**row, "reached": ("nothing", "must", "aim")[len(reached)]}


def cells(row):
    def figure(key):
        value = row[key]
        return f"{value:,.0f} {row['unit']}" if value >= 100 else f"{value:.3g} {row['unit']}"

    against = [""] * 3
    if "ratio" in row:
        spread = f"{row['least']:.2g} to {row['most']:.2g}"
        against = [figure("baseline"), f"{row['ratio']:.2g}", spread]
    return [row["measure"], figure("launchlink"), *against, row["must"], row["aim"], row["reached"]]


@click.command(help=__doc__)
@click.option("--rounds", default=5, type=click.IntRange(1))
@click.option("--only", multiple=True, type=click.Choice(list(MEASURES)))
@click.option("--json", "as_json", is_flag=True)
def main(rounds, only, as_json):
    if not find_tool("etcd"):
        raise click.ClickException("the benchmarks need etcd: run `make tools`")
    if only and "sglang" not in only and not sides.VIEW.exists():
        in_engines.sglang()
    found, failed = defaultdict(list), []
    for turn in range(rounds):
        for name in (name for name in only or MEASURES if not (turn and name in ONCE)):
            print(f"round {turn + 1} of {rounds}: {name}", file=sys.stderr)
            try:
                for figure, pair in MEASURES[name](turn).items():
                    found[figure].append(pair)
            except Exception:  # The other parts' figures still count.
                traceback.print_exc()
                failed.append(name)
    rows = [summarize(name, found[name]) for name in GOALS if name in found]
    if as_json:
        print(json.dumps(rows, indent=2))
    else:
        headers = ["MEASURE", "LAUNCHLINK", "BASELINE", "RATIO", "SPREAD", "MUST", "AIM", "REACHED"]
        Console(width=150).print(table(headers, map(cells, rows)))
    if failed:
        raise click.ClickException(f"these parts failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
