"""The example engine as a snapshot. Each line on its input restores a forked copy as that pod."""

import os
import pickle
import signal
import sys

from examples.engine import PIPELINE, Args
from launchlink import EventSource, KvDescription
from launchlink.engine import Engine


def serve(engine):
    size = engine.publish().schedule.page_size
    source = EventSource(0, f"tcp://{os.environ['POD_NAME']}:5557")
    engine.ready(KvDescription(size, size, 8, "bfloat16", sources=(source,)))


signal.signal(signal.SIGTERM, lambda *_: sys.exit())
with Engine(PIPELINE, Args()) as engine:
    serve(engine)
    engine.detach()
    print("checkpointed", flush=True)
    for pod in sys.stdin:
        if not os.fork():
            os.environ["POD_NAME"] = pod.strip()
            engine.restored()
            # As a child process would get it, and use it.
            pickle.loads(pickle.dumps(engine.publish())).override(
                "child", weight_version=str(os.getpid())
            )
            serve(engine)
            print("serving", flush=True)
            signal.pause()
