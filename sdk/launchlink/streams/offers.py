"""Where each rank of an engine can be read from this process, by its view."""

from __future__ import annotations

import os
import socket

from launchlink.model.kv import is_local_only
from launchlink.model.phases import Phase
from launchlink.model.view import View
from launchlink.streams.reader import Address

Offers = dict[int, Address | str]
"""For each rank of an engine: where to read it, or why it cannot be read."""


def of_events(view: View) -> Offers:
    offers: Offers = {}
    for source in view.kv.sources if view.kv else ():
        replay = _if_dialable(view, source.replay_endpoint)
        address = Address(source.endpoint, source.topic, replay)
        offers[source.dp_rank] = _why_not(view, source.endpoint) or address
    for source in view.kv.outbound if view.kv else ():
        replay = _if_dialable(view, source.replay_endpoint)
        why = f"it sends its events to {source.endpoint}, and has no replay that can be dialled"
        offers[source.dp_rank] = Address(None, source.topic, replay) if replay else why
    notices = "; ".join(view.notices) or "Declare KvEvents, as with --kv-events"
    return offers or _none(view, f"it publishes no KV events. {notices}")


def of_metrics(view: View) -> Offers:
    offers: Offers = {
        source.dp_rank: _why_not(view, source.endpoint)
        or Address(source.endpoint, from_start=False)
        for source in view.metrics
    }
    return offers or _none(view, "it publishes no metrics. Declare ForwardPassMetrics")


def _none(view: View, why: str) -> Offers:
    """A follower may have nothing to publish, and an engine that still boots has nothing yet."""
    is_up = view.phase is Phase.READY or view.kv
    return {0: why} if is_up and not view.is_follower else {}


def _if_dialable(view: View, endpoint: str | None) -> str | None:
    return endpoint if endpoint and not _why_not(view, endpoint) else None


def _why_not(view: View, endpoint: str) -> str:
    if is_local_only(endpoint) and view.host not in ("", socket.gethostname()):
        return f"{endpoint} can be dialled only on the host {view.host}"
    path = endpoint.removeprefix("ipc://")
    if path.startswith("/") and not os.access(path, os.W_OK):
        return f"{endpoint} can be dialled only by the engine's user, in its own container"
    return ""
