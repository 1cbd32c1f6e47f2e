"""A process that imports an engine once, and forks for each boot, before any plugin has loaded.

It speaks lines of JSON. A fork answers `boot` and all that follows it, until `end`. Whenever a fork
has gone, for whatever reason, the answer is its exit status.
"""

import contextlib
import gc
import importlib
import json
import os
import signal
import sys

from launchlink.model.values import to_json, to_value
from tests.engines import breakage

LIFETIME = 60


class Fork:
    def __init__(self, kind, engine):
        self._kind, self._engine = kind, engine

    def boot(self, arguments, env, log, flags, broken):
        os.setsid()
        signal.alarm(LIFETIME)
        with open(log, "w") as output:
            os.dup2(output.fileno(), 1)
            os.dup2(output.fileno(), 2)
        os.environ.update(env)
        if broken:
            breakage.arrange(self._kind, **broken)
        if flags:
            self._engine.serve(arguments, flags, self._converse)
        else:
            self._engine.start(arguments, self._converse)

    def _converse(self, tokens):
        say(tokens=tokens)
        for line in sys.stdin:
            say(**getattr(self, json.loads(line)["do"])())
        self.end()

    def hooks(self):
        return {hook.target: hook.need.name for hook in breakage.plugin_of(self._kind).table()}

    def flush(self):
        """Afterwards the view has all that the engine's processes have said."""
        main = breakage.plugin_of(self._kind).main
        if main.phase.live:
            main._driver.collect()
            assert main._driver.flush(30)
        return {}

    def state(self):
        return {"values": to_json(to_value(self._engine.values())), "env": dict(os.environ)}

    def pause(self):
        self._engine.pause_and_resume()
        return {}

    def stop(self):
        self._engine.stop()
        return {}

    def end(self):
        os.killpg(0, signal.SIGKILL)


def say(**answer):
    print(json.dumps(answer), file=answers)


def main(kind):
    engine = importlib.import_module(f"tests.engines.forked_{kind}")
    gc.freeze()  # Else each fork copies most of the heap at its first collection.
    for line in sys.stdin:
        request = json.loads(line)
        if request.pop("do") != "boot":  # It was meant for a fork that has died.
            continue
        if not (fork := os.fork()):
            Fork(kind, engine).boot(**request)
            return
        _, status = os.waitpid(fork, 0)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(fork, signal.SIGKILL)
        say(status=os.waitstatus_to_exitcode(status))


if __name__ == "__main__":
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    main(sys.argv[1])
