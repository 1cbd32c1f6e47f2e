"""Launchers, engines and watchers, as processes that print what they did and saw.

Each line is JSON, with times from the host's monotonic clock. On stdin, a number holds the GIL for
that many seconds, and `quiet` ends the work that changes things. The end of stdin ends the process.
"""

import collections
import contextlib
import ctypes
import itertools
import json
import os
import random
import secrets
import sys
import threading
import time
from dataclasses import dataclass

from launchlink import Client, Conflict, KvDescription, NameInUse, OverQuota, TooLate, require
from launchlink.engine import Engine, Pipeline, setting
from launchlink.model.errors import ServiceError, Unreachable
from tests.faults.greedy import grabs

SOURCES = ("s0", "s1", "s2")
GROUPS = ("churn0", "churn1", "steady", "no-engines")
CONTESTED = "contested"

quiet = threading.Event()
_printing = threading.Lock()
# A real engine attaches on the thread that later holds the GIL, so never both at once.
_attaching = collections.defaultdict(threading.Lock)


@dataclass(frozen=True)
class Record:
    s0: int = setting(0, "all", remote=True)
    s1: int = setting(0, "all", remote=True)
    s2: int = setting(0, "all", remote=True)
    step: int = setting(0, "all")
    boot: str = setting("", "all")


def tell(kind, **facts):
    with _printing:
        print(json.dumps({"kind": kind, "end": time.monotonic(), **facts}), flush=True)


def launcher(source, chance):
    """The only writer of its source. Its field counts up, so each value names one write."""
    client = Client(timeout=5)

    def write(name, value, act, staged=False):
        start, why = time.monotonic(), None
        try:
            outcome = "absent" if act() is False else "done"
        except Unreachable:
            outcome = "unknown"
        except (TooLate, Conflict, OverQuota, ServiceError) as error:
            outcome, why = "refused", type(error).__name__
        facts = {"name": name, "source": source, "value": value, "staged": staged}
        tell("write", **facts, outcome=outcome, why=why, start=start)
        return outcome

    def declare(name, value, field=source, staged=False):
        wants = require(**{field: value})
        return write(
            name,
            value,
            lambda: client.declare(name, wants, source=source, next_start=staged),
            staged,
        )

    def withdraw(name):
        return write(name, 0, lambda: client.withdraw(name, source=source))

    def read():
        start = time.monotonic()
        with contextlib.suppress(Unreachable):
            held = {(d.name, d.source): d.require.get(d.source) for d in client.declarations()}
            for name in GROUPS:
                tell(
                    "read",
                    name=name,
                    values={s: held.get((name, s), 0) for s in SOURCES},
                    start=start,
                )

    for serial in itertools.count(1):
        if quiet.wait(chance.uniform(0, 0.06)):
            break
        name, luck = chance.choice(GROUPS), chance.random()
        if luck < 0.55:
            declare(name, serial, staged=chance.random() < 0.5)
        elif luck < 0.65:
            withdraw(name)
        elif luck < 0.8:
            declare(CONTESTED, f"{source}-{serial}", "shared")
            time.sleep(chance.uniform(0, 0.05))
            withdraw(CONTESTED)
        else:
            read()
    read()


@contextlib.contextmanager
def booted(name):
    boot, start = secrets.token_hex(4), time.monotonic()
    environment = {**os.environ, "LAUNCHLINK_ENGINE": name, "LAUNCHLINK_LAUNCH": boot}
    with Engine(Pipeline("faults", "1", []), Record(boot=boot), environment=environment) as engine:
        with _attaching[name]:
            config = engine.publish()
        values = {source: getattr(config.all, source) for source in SOURCES}
        tell("boot", boot=boot, name=name, values=values, start=start, pid=os.getpid())
        engine.ready(KvDescription(16, 16, 8, "bfloat16"))
        yield boot, config


def steady(name, chance):
    with booted(name) as (boot, config):
        step = 0
        while not quiet.wait(chance.uniform(0, 0.2)):
            config.override("faults", step=(step := step + 1))
        tell("last", boot=boot, name=name, step=step)
        threading.Event().wait()


def churning(name, chance):
    """Another process boots engines under the same name."""
    client = Client(timeout=5)
    while not quiet.wait(chance.uniform(0, 0.6)):
        with contextlib.suppress(NameInUse, Unreachable, ServiceError):
            with booted(name) as (boot, _):
                time.sleep(chance.uniform(0, 0.3))
                tell("exit", boot=boot)
            for view in client.list(name, summary=True):
                if view.launch_id == boot:
                    client.exited(view, 0)


def greedy(_, chance):
    for outcome in grabs(chance):
        tell("grab", outcome=outcome)
        if quiet.wait(chance.uniform(0, 0.04)):
            break


def watcher(name, _):
    facts = ("name", "epoch", "revision", "incarnation", "launch_id", "phase", "reason")
    for view in Client(timeout=60).watch(summary=name.endswith("summary")):
        told = {fact: getattr(view, fact) for fact in facts}
        tell("saw", watcher=name, notices=view.notices, **told)


def hold_gil(seconds):
    with contextlib.ExitStack() as held:
        for lock in list(_attaching.values()):
            held.enter_context(lock)
        ctypes.PyDLL(None).sleep(seconds)
    tell("released")


def main(seed, *parts):
    def act(part):
        role, name = part.split(":")
        try:
            globals()[role](name, random.Random(f"{seed} {part} {os.environ['ACTOR']}"))
        except BaseException as error:
            tell("crash", who=part, error=repr(error))
        tell("finished", role=role)

    for part in parts:
        threading.Thread(target=act, args=[part], daemon=True).start()
    for line in sys.stdin:
        quiet.set() if line.strip() == "quiet" else hold_gil(int(line))
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
