"""An engine's fields: which ones are tuning, and which ones a command line names."""

from __future__ import annotations

import re
from collections.abc import Mapping
from importlib import resources


def tunable(package: str) -> frozenset[str]:
    """The fields in the adapter's tunable.txt, which need no LAUNCHLINK_ALLOW."""
    text = (resources.files(package) / "tunable.txt").read_text()
    return frozenset(re.sub("#.*", "", text).split())


def passed(command: str, flags: Mapping[str, str]) -> set[str]:
    """The fields that a command line names, given the field of each flag."""
    fields = set()
    for word in re.findall(r"(?<!\S)--?[A-Za-z][\w-]*", command):
        word = word.replace("_", "-")
        # argparse takes any prefix that fits one flag.
        prefixed = {key for flag, key in flags.items() if word[1] == "-" and flag.startswith(word)}
        meant = {flags[word]} if word in flags else prefixed
        fields |= meant if len(meant) == 1 else set()
    return fields
