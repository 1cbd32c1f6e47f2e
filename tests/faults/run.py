"""Runs launchers, engines and watchers through faults, and checks what they recorded.

The seed fixes the faults and each caller's choices. How they interleave is up to the host.
"""

import contextlib
import random
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import click

from launchlink import DeclarationChange, PastEngine
from tests.faults import faults, rules
from tests.faults.actors import CONTESTED, GROUPS
from tests.faults.fleet import Fleet
from tests.support import LAUNCHLINK, until


def run(store, kinds, rounds, seed, bug=None, suspect=None):
    """The broken rules with a line for each breach, and how much happened.

    With a planted bug, it stops as soon as the `suspect` rule is broken.
    """
    chance, deck = random.Random(seed), []
    program = [sys.executable, "-m", "tests.faults.bugs", bug] if bug else LAUNCHLINK
    with (
        tempfile.TemporaryDirectory(prefix="ll-") as folder,
        Fleet(Path(folder), store, seed, program) as fleet,
    ):
        fleet.start()
        for _ in range(rounds):
            deck = deck or chance.sample(kinds, len(kinds))
            time.sleep(chance.uniform(0.1, 0.6))
            fault, start = deck.pop(), time.monotonic()
            excuse = fault(fleet, chance)
            fleet.await_recovery()
            fleet.record("fault", start, name=fault.__name__, excuse=excuse)
            record_what_is_kept(fleet)
            if suspect and any(suspect(rules.History(list(fleet.history)))):
                break
        fleet.quieten()
        with contextlib.suppress(AssertionError):
            until(lambda: not untruths(fleet), 0 if bug else 30)
        record_what_is_kept(fleet)
        history = rules.History(list(fleet.history))
        broken = {rule.__name__: list(rule(history)) for rule in rules.OF_THE_PAST}
        broken["everybody_ends_with_the_truth"] = untruths(fleet) and untruths(fleet)
        broken["no_traceback"] = ["".join(log) for log in fleet.logs if "Traceback" in "".join(log)]
    return {rule: lines for rule, lines in broken.items() if lines}, tally(history)


def record_what_is_kept(fleet):
    """Of all but the greedy tenant."""
    start, groups = time.monotonic(), (*GROUPS, CONTESTED, "lag", "probe")
    with fleet.client(next(iter(fleet.replicas))) as client:
        listed = [view.incarnation for name in GROUPS for view in client.list(name, summary=True)]
        entries = [entry for name in groups for entry in client.history(name)]
    changes = [
        [c.name, c.source, next(iter(c.declaration.require.values()), 0) if c.declaration else 0]
        for c in entries
        if isinstance(c, DeclarationChange)
    ]
    boots = {*listed, *(entry.incarnation for entry in entries if isinstance(entry, PastEngine))}
    fleet.record("kept", start, changes=changes, boots=boots)


def untruths(fleet):
    listings = []
    for number in fleet.replicas:
        with fleet.client(number) as client:
            listings.append(client.list())
            declarations = client.declarations()
    history = rules.History(list(fleet.history))
    return list(rules.everybody_ends_with_the_truth(history, listings, declarations))


def tally(history):
    counts = Counter(fault["name"] for fault in history["fault"])
    counts.update(f"writes {write['outcome']}" for write in history["write"])
    counts.update(f"greedy {grab['outcome']}" for grab in history["grab"])
    counts.update({kind: len(history[kind]) for kind in ("boot", "read", "saw")})
    return counts


@click.command(help=__doc__)
@click.option("--store", type=click.Choice(list(faults.ALL)), default="sqlite")
@click.option("--rounds", default=50)
@click.option("--seed", default=1)
@click.option("--kills-only", is_flag=True, help="Only kill -9: the service, or etcd's leader.")
def main(store, rounds, seed, kills_only):
    broken, counts = run(store, (faults.KILLS if kills_only else faults.ALL)[store], rounds, seed)
    print(", ".join(f"{what}: {count}" for what, count in sorted(counts.items())))
    for rule, lines in broken.items():
        print(f"BROKEN {len(lines)} times: {rule}", *lines[:3], sep="\n  ")
    print("some rules were broken" if broken else "no rule was broken")
    sys.exit(bool(broken))


if __name__ == "__main__":
    main()
