"""The launchlink command with a bug planted in it, to show that the rules can fail."""

import asyncio
import sys

from launchlink import TooLate
from launchlink.cli import main
from launchlink.service.security.access import Grant
from launchlink.service.state import registry
from launchlink.service.stores.etcd import EtcdStore
from launchlink.service.stores.sqlite import SqliteStore


def answers_before_it_writes():
    write, waiting = SqliteStore._write, []

    def later(store, change):
        waiting.append(change)
        if len(waiting) > 20:
            write(store, waiting.pop(0))

    SqliteStore._write = later


def is_never_too_late():
    registry.Registry.too_late_for = lambda *_: []


def sees_no_conflict():
    registry.clashes = lambda *_: []


def is_always_too_late():
    declare = registry.Registry.declare

    def refuse(self, declaration, next_start, *rest):
        if declaration.require and not next_start:
            raise TooLate(declaration.name, ["nobody"])
        return declare(self, declaration, next_start, *rest)

    registry.Registry.declare = refuse


def withdraws_nothing():
    registry.Declared.withdraw = lambda *_: None


def charges_all_to_one():
    Grant.owner_of = lambda *_: "everybody"


def reads_without_catching_up():
    EtcdStore.catch_up = lambda _: asyncio.sleep(0)


if __name__ == "__main__":
    globals()[sys.argv.pop(1)]()
    main()
