"""Keeps a running smg router in step with the engines under a name. Usage: NAME ROUTER_URL"""

import json
import sys
import urllib.request
from typing import Any

from launchlink import Client, View


def call(method: str, url: str, body: object = None) -> Any:
    data = json.dumps(body).encode() if body else None
    request = urllib.request.Request(url, data, {"Content-Type": "application/json"}, method=method)
    with urllib.request.urlopen(request, timeout=30) as response:
        return json.load(response)


def worker(view: View) -> dict[str, Any] | None:
    """What smg must be told of an engine that takes requests."""
    if not (view.phase == "ready" and view.server and view.server.url and view.capacity):
        return None
    role, bootstrap = view.capacity.role, view.server.bootstrap
    return {
        "url": view.server.url,
        "worker_type": "regular" if role == "aggregated" else role,
        **({"bootstrap_port": int(bootstrap.rpartition(":")[2])} if bootstrap else {}),
    }


def main(name: str, router: str) -> None:
    added: dict[str, tuple[object, str]] = {}  # For each engine: what was added, and smg's id.
    with Client() as client:
        for view in client.watch(name, summary=True):
            wanted = worker(view)
            if view.name in added and added[view.name][0] != (view.incarnation, wanted):
                call("DELETE", f"{router}/workers/{added.pop(view.name)[1]}")
            if wanted and view.name not in added:
                worker_id = call("POST", f"{router}/workers", wanted)["worker_id"]
                added[view.name] = (view.incarnation, wanted), worker_id


if __name__ == "__main__":
    main(*sys.argv[1:])
