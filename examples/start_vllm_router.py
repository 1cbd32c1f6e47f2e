"""Starts vllm-router with KV-aware routing over COUNT engines. Usage: NAME COUNT [ROUTER_FLAGS...]

The router reads its event sources only at its start, so start it again when the engines change.
"""

import os
import sys

from launchlink import Client
from launchlink.compare import check


def main(name: str, count: str, *flags: str) -> None:
    with Client() as client:
        views = client.ready_under(name, int(count))
    if findings := check(views):  # One block size must serve them all.
        sys.exit("\n".join(map(str, findings)))
    command, urls = ["vllm-router", "--policy", "kv_aware", *flags], []
    for view in views:
        if not (view.server and (url := view.server.url) and view.kv and view.kv.sources):
            sys.exit(f"{view.name} has no URL, or publishes no KV events")
        urls.append(url)
        command += ["--kv-event-source", f"{url}=" + ",".join(s.endpoint for s in view.kv.sources)]
        if replays := [s.replay_endpoint for s in view.kv.sources if s.replay_endpoint]:
            command += ["--kv-event-replay-source", f"{url}=" + ",".join(replays)]
        shared = ["--kv-event-block-size", str(view.kv.event_block_size)]
        shared += ["--kv-event-model", view.server.models[0]]
    os.execvp(command[0], [*command, *shared, "--worker-urls", *urls])


if __name__ == "__main__":
    main(*sys.argv[1:])
