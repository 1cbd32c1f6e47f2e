"""The service, its store and its callers, as real processes."""

import contextlib
import json
import os
import subprocess
import sys
import threading
import time

from launchlink import Client, Credentials, LaunchlinkError
from tests.etcd import Etcd
from tests.faults import greedy
from tests.faults.actors import SOURCES
from tests.faults.proxy import Proxy
from tests.support import ROOT, process, service_process, until

TOKEN = "for-the-fault-suite"
BALLAST_TOKEN = "for-what-a-fault-writes"
STEADY = ("steady/0", "steady/1")
WATCHERS = ("whole", "summary")


class Fleet(contextlib.ExitStack):
    def __init__(self, folder, store, seed, program):
        super().__init__()
        self.folder = folder
        self.history = []
        self.replicas = {}
        self.logs = []
        self.etcd = Etcd(folder, members=3) if store == "etcd" else None
        self._running = {}
        self._seed = seed
        self._program = program

    def start(self):
        (self.folder / "tokens").write_text(
            f"all launcher,engine * {TOKEN}\n"
            f"ballast launcher ballast {BALLAST_TOKEN}\n"
            f"greedy launcher,engine greedy {greedy.TOKEN}\n"
        )
        if self.etcd:
            self.enter_context(self.etcd)
        self.sockets = [f"unix:{self.folder}/{n}.sock" for n in range(2 if self.etcd else 1)]
        self.callback(self.kill_replicas)
        self.push(self._show_replicas)
        self.start_replicas()
        self.proxies = [self.enter_context(contextlib.closing(Proxy(s))) for s in self.sockets]
        self.launchers = self._actor("launchers", *(f"launcher:{source}" for source in SOURCES))
        churn = ["churning:churn0/a", "churning:churn1/a"]
        self.engines = [self._actor(name, f"steady:{name}", *churn) for name in STEADY]
        self.greedy = self._actor("greedy", "greedy:")
        self.watchers = [self._actor(name, f"watcher:{name}") for name in WATCHERS]
        until(lambda: set(STEADY) <= {boot["name"] for boot in self.events("boot")})
        until(lambda: set(WATCHERS) <= {saw["watcher"] for saw in self.events("saw")})

    def record(self, kind, start, **facts):
        self.history.append({"kind": kind, "start": start, "end": time.monotonic(), **facts})

    def events(self, kind):
        return [event for event in list(self.history) if event["kind"] == kind]

    def start_replicas(self):
        for number in set(range(len(self.sockets))) - set(self.replicas):
            self._running[number] = running = contextlib.ExitStack()
            self.replicas[number] = running.enter_context(
                service_process(
                    self.folder,
                    *("--tokens", self.folder / "tokens", "--capacity", str(greedy.CAPACITY)),
                    listen=self.sockets[number],
                    store=self.etcd and self.etcd.url,
                    program=self._program,
                )
            )
            self.logs.append(self.replicas[number].log)

    def kill_replicas(self, *numbers):
        """With SIGKILL."""
        for number in numbers or list(self.replicas):
            del self.replicas[number]
            self._running.pop(number).close()

    def client(self, number, token=TOKEN):
        return Client(self.sockets[number], credentials=Credentials(token=token), timeout=10)

    def await_recovery(self):
        """Until each replica takes a write, and the launchers are back."""

        def writes(number):
            with self.client(number) as client, contextlib.suppress(LaunchlinkError):
                return client.declare("probe", source="faults").withdraw() or True

        for number in self.replicas:
            until(lambda number=number: writes(number), 60)
        seen = len(self.history)
        until(lambda: any(e.get("outcome") == "done" for e in self.history[seen:]), 60)

    def quieten(self):
        for actor in (*self.engines, self.launchers, self.greedy):
            print("quiet", file=actor.stdin, flush=True)
        until(lambda: len(self.events("finished")) >= len(SOURCES) + 2 * len(STEADY) + 1, 60)

    def _show_replicas(self, failure, *_):
        for number, replica in self.replicas.items() if failure else ():
            print(f"replica {number}, with status {replica.poll()}:\n", *replica.log[-20:])

    def _actor(self, name, *parts):
        env = {
            **os.environ,
            "ACTOR": name,
            "TMPDIR": str(self.folder),
            "LAUNCHLINK_ADDRESS": ",".join(proxy.address for proxy in self.proxies),
            "LAUNCHLINK_TOKEN": TOKEN,
            "LAUNCHLINK_TIMEOUT": "5",
        }
        command = [sys.executable, "-m", "tests.faults.actors", str(self._seed), *parts]
        streams = {"stdin": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        actor = self.enter_context(process(command, env=env, cwd=ROOT, **streams))
        reader = threading.Thread(
            target=lambda: [self.history.append(json.loads(line)) for line in actor.stdout]
        )
        reader.start()
        self.callback(reader.join)
        self.callback(actor.kill)
        return actor
