"""The launchlink command with a bug planted in it, to show that the rules can fail."""

import sys

from launchlink.cli import main
from launchlink.service import registry
from launchlink.service.stores.sqlite import SqliteStore


def answers_before_it_writes():
    write, waiting = SqliteStore._write, []

    def later(store, change):
        waiting.append(change)
        if len(waiting) > 20:
            write(store, waiting.pop(0))

    SqliteStore._write = later


def is_never_too_late():
    registry.has_taken = lambda *_: True


def sees_no_conflict():
    registry.clashes = lambda *_: []


if __name__ == "__main__":
    globals()[sys.argv.pop(1)]()
    main()
