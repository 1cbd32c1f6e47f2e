"""A launcher in Dynamo's style: it declares its features, starts an engine and stays with it."""

import argparse
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from launchlink import (
    Client,
    EngineEnded,
    Feature,
    ForwardPassMetrics,
    GpuMemoryService,
    Launch,
    LaunchlinkError,
    Snapshot,
)

FEATURES: dict[str, Feature] = {
    "snapshot": Snapshot(),
    "gms": GpuMemoryService(),
    "fpm": ForwardPassMetrics(),
}


def print_receipts(launch: Launch) -> None:
    try:
        view = launch.ready()
    except EngineEnded as ended:
        view = ended.view
    for receipt in view.receipts:
        print(receipt)
    print(f"{view.name} is {view.phase}", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    for switch in FEATURES:
        parser.add_argument(f"--{switch}", action="store_true")
    parser.add_argument("name")
    parser.add_argument("command", nargs="+", help="the engine's command line, after --")
    args = parser.parse_args()
    features = [feature for switch, feature in FEATURES.items() if getattr(args, switch)]

    # Closing the client ends the wait for an engine that died before it could attach.
    with ThreadPoolExecutor() as pool, Client() as client:
        launch = client.declare(args.name, *features, source="dynamo")
        engine = subprocess.Popen(args.command, env={**os.environ, **launch.env})
        signal.signal(signal.SIGTERM, lambda *_: engine.terminate())
        printed = pool.submit(print_receipts, launch)
        status = engine.wait()
        launch.exited(status)  # Tells watchers at once, even of an engine that was killed.
        if any(view.launch_id == launch.id for view in client.list(args.name, summary=True)):
            printed.result()
        return status


if __name__ == "__main__":
    try:
        sys.exit(main())
    except LaunchlinkError as error:
        sys.exit(f"launcher: {error}")
