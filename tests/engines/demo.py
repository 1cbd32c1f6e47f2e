"""`make demo-sglang`: the three features on real SGLang, on a CPU."""

import subprocess
import sys
import tempfile
from pathlib import Path

from launchlink import Client
from launchlink.testing import embedded_service
from tests.engines import harness

VERSION = harness.VERSIONS[-1]
LAUNCHLINK = [sys.executable, "-m", "launchlink"]


def main(folder, address):
    port = harness.free_port()
    engine = harness.server(
        port, kv_events_config={"publisher": "zmq", "endpoint": f"ipc://{folder}/kv"}
    )
    declared = ["--snapshot", "--gms", "--fpm", "--require", "page_size=16"]

    def run(name):
        return [*LAUNCHLINK, "run", "--address", address, "--name", name, *declared, "--", *engine]

    print(f"1. SGLang {VERSION} without the GMS library: launchlink run {' '.join(declared)} ...")
    env = harness.environment(VERSION, folder, "memory_saver")
    refused = subprocess.run(run("demo/0"), env=env, capture_output=True, text=True)
    print(*(x for x in refused.stderr.splitlines() if x.startswith("launchlink st")), sep="\n")
    assert refused.returncode == 1, refused.stderr

    print("\n2. The same with a stand-in for it. This takes about a minute.", flush=True)
    env = harness.environment(VERSION, folder, "memory_saver", "gms")
    with harness.running(run("demo/1"), env, folder / "log") as process, Client(address) as client:
        view = client.ready("demo/1", timeout=600)
        print(*view.receipts, sep="\n")
        print(f"page_size {view.raw['page_size']} -> {view.kv.page_size}")

        def stir():
            harness.generate(port, harness.fresh_tokens(40))

        print("\n3. Generating, and listening at the endpoints in the view.", flush=True)
        endpoint = view.kv.sources[0].endpoint
        (size,) = harness.first_message(endpoint, stir, wanted=harness.stored_block_sizes)
        print(f"{endpoint}: stored blocks of {size} tokens")
        endpoint = view.metrics[0].endpoint
        metrics = harness.first_message(endpoint, stir, wanted=harness.busy)
        print(f"{endpoint}: a forward pass of {1000 * metrics['wall_time']:.0f} ms")
        process.terminate()
        process.wait()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, embedded_service() as service:
        main(Path(scratch), service)
