"""What the features have in common on both engines."""

from __future__ import annotations

import importlib.util

from launchlink.model.errors import Unsupported
from launchlink.model.features import KvEvents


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
