"""An engine's fields: which ones are tuning, and which ones a command line names."""

from __future__ import annotations

import re
from collections.abc import Mapping
from importlib import resources


def tunable(package: str) -> frozenset[str]:
    """The fields in the adapter's tunable.txt, which need no LAUNCHLINK_ALLOW."""
    text = (resources.files(package) / "tunable.txt").read_text()
    return frozenset(re.sub("#.*", "", text).split())


def flags_in(command: str) -> list[str]:
    return [word.replace("_", "-") for word in re.findall(r"(?<!\S)--?[A-Za-z][\w-]*", command)]


def passed(command: str, flags: Mapping[str, str]) -> set[str]:
    """The fields that a command line names, given the field of each flag."""
    fields = set()
    for word in flags_in(command):
        if word in flags:
            fields.add(flags[word])
        elif word.startswith("--"):  # argparse takes any prefix that fits one flag.
            meant = {key for flag, key in flags.items() if flag.startswith(word)}
            fields |= meant if len(meant) == 1 else set()
    return fields
