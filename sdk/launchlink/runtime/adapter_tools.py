"""Small things that every adapter needs."""

from __future__ import annotations

import importlib.util
import re
from collections.abc import Mapping
from importlib import resources

from launchlink.model.admission import Unsupported


def tunable(package: str) -> frozenset[str]:
    """The names in the adapter's tunable.txt: what a launcher may declare unasked."""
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


def need(package: str) -> None:
    """Rejects a feature for want of its library."""
    if not importlib.util.find_spec(package):
        raise Unsupported(f"the package {package} is not installed in the engine's environment")
