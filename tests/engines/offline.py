"""Builds an `sgl.Engine` from the JSON in its argument, and generates for each line of input.

Before that it makes the calls of a launcher that checkpoints it, with no checkpoint in between.
"""

import json
import sys

import sglang

if __name__ == "__main__":
    engine = sglang.Engine(**json.loads(sys.argv[1]))
    for line in sys.stdin:
        from launchlink.adapters.sglang import snapshots

        snapshots.detach()
        snapshots.restored()
        snapshots.ready()
        print("generated", engine.generate(line, {"max_new_tokens": 4})["output_ids"], flush=True)
    engine.shutdown()
