"""Builds an `sgl.Engine` from the JSON in its argument, and generates for each line of input."""

import json
import sys

import sglang

if __name__ == "__main__":
    engine = sglang.Engine(**json.loads(sys.argv[1]))
    for line in sys.stdin:
        print("generated", engine.generate(line, {"max_new_tokens": 4})["output_ids"], flush=True)
    engine.shutdown()
