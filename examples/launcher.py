"""A launcher in Dynamo's style: it declares its features, starts an engine and stays with it."""

import argparse
import signal
import sys

from launchlink import (
    Client,
    Feature,
    ForwardPassMetrics,
    GpuMemoryService,
    LaunchlinkError,
    Snapshot,
)

FEATURES: dict[str, Feature] = {
    "snapshot": Snapshot(),
    "gms": GpuMemoryService(),
    "fpm": ForwardPassMetrics(),
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    for switch in FEATURES:
        parser.add_argument(f"--{switch}", action="store_true")
    parser.add_argument("name")
    parser.add_argument("command", nargs="+", help="the engine's command line, after --")
    args = parser.parse_args()
    features = [feature for switch, feature in FEATURES.items() if getattr(args, switch)]

    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # Leaving the block stops the engine.
    with (
        Client() as client,
        client.start(args.name, args.command, *features, source="dynamo") as engine,
    ):
        print(*engine.ready().receipts, f"{engine.name} is ready", sep="\n", flush=True)
        return engine.wait()


if __name__ == "__main__":
    try:
        sys.exit(main())
    except LaunchlinkError as error:
        sys.exit(f"launcher: {error}")
