"""Small things that every adapter needs."""

from __future__ import annotations

import importlib.util
import os
import re
from collections.abc import Mapping
from importlib import resources
from typing import Any

from launchlink.model.errors import Unsupported
from launchlink.model.features import KvEvents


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


def url_of(scheme: str, address: tuple[Any, ...] | str) -> str:
    """The URL of a server that is bound at this host and port, or at this Unix socket."""
    if isinstance(address, str):
        return f"unix:{os.path.abspath(address)}"
    return f"{scheme}://{address[0] or '*'}:{address[1]}"


def need(package: str) -> None:
    """Rejects a feature for want of its library."""
    if not importlib.util.find_spec(package):
        raise Unsupported(f"the package {package} is not installed in the engine's environment")


def event_endpoints(feature: KvEvents, ranks: int, folder: str) -> dict[str, str]:
    """Where rank 0 publishes and replays. Both engines derive the other ranks' from these."""
    if feature.port is None:
        folder = folder or "/FOLDER"  # A plan has none, since each boot makes its own.
        # Most releases refuse to derive an ipc:// endpoint, but add a suffix to any with "inproc".
        return {
            "endpoint": f"ipc://{folder}/inproc-events",
            "replay_endpoint": f"ipc://{folder}/inproc-replay",
        }
    if feature.port + 2 * ranks > 65536:
        raise Unsupported(f"its {ranks} ranks need {2 * ranks} ports from {feature.port} on")
    return {
        "endpoint": f"tcp://*:{feature.port}",
        "replay_endpoint": f"tcp://*:{feature.port + ranks}",
    }


def check_operators_events(feature: KvEvents, endpoint: str, replay_endpoint: str | None) -> None:
    """The operator's own events are never displaced, since a router may depend on them."""
    if feature.port and not endpoint.endswith(f":{feature.port}"):
        raise Unsupported(f"the operator's --kv-events-config publishes at {endpoint}")
    if not replay_endpoint:
        raise Unsupported(
            "the operator's --kv-events-config has no replay_endpoint; add one, or drop that flag"
        )
