"""What a KV publisher needs: the block size, where the events are, and when to start over."""

import argparse
import json

from launchlink import Client


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name")
    name = parser.parse_args().name

    indexed: dict[str, str] = {}  # For each engine, the incarnation that the index belongs to.
    with Client() as client:
        for view in client.watch(name):
            if view.name in indexed and (not view.kv or indexed[view.name] != view.incarnation):
                print(f"{view.name}: {view.phase}; dropping its index", flush=True)
                del indexed[view.name]
            if view.kv and view.name not in indexed:
                indexed[view.name] = view.incarnation
                for source in view.kv.sources:
                    print(f"{view.name}: events of rank {source.dp_rank} at {source.endpoint}")
                raw = json.dumps(view.raw.get("page_size"))
                print(
                    f"{view.name}: page_size {raw} -> {view.kv.page_size}; "
                    f"indexing blocks of {view.kv.event_block_size} tokens",
                    flush=True,
                )


if __name__ == "__main__":
    main()
