"""A real etcd cluster on loopback."""

import random
import shutil
import socket
import subprocess

import grpc
from aetcd import rpc as etcd

from tests.support import tool, until

_chance = random.SystemRandom()


def free_port():
    """Below the ephemeral range, so that no connection takes it while its server restarts."""
    while True:
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port := _chance.randrange(10_000, 32_000)))
            except OSError:
                continue
            return port


class Etcd:
    def __init__(self, folder, members=1, flags=(), credentials=None):
        self.data = folder / "etcd"
        self.addresses = [f"127.0.0.1:{free_port()}" for _ in range(members)]
        self.url = f"etcd://{','.join(self.addresses)}"
        self.processes = {}
        self._peers = [f"http://127.0.0.1:{free_port()}" for _ in range(members)]
        self._flags = flags
        self._credentials = credentials

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        """Those that are not running."""
        cluster = ",".join(f"m{number}={peer}" for number, peer in enumerate(self._peers))
        for member in set(range(len(self._peers))) - set(self.processes):
            client = f"{'https' if self._credentials else 'http'}://{self.addresses[member]}"
            flags = {
                "name": f"m{member}",
                "data-dir": self.data / f"m{member}",
                "initial-cluster": cluster,
                **dict.fromkeys(["listen-client-urls", "advertise-client-urls"], client),
                **dict.fromkeys(
                    ["listen-peer-urls", "initial-advertise-peer-urls"], self._peers[member]
                ),
            }
            command = [tool("etcd"), *(f"--{k}={v}" for k, v in flags.items()), *self._flags]
            self.processes[member] = subprocess.Popen(command, stderr=subprocess.DEVNULL)
        for member in self.processes:
            until(lambda member=member: self._answers(member))

    def kill(self, *members):
        for member in members or list(self.processes):
            ended = self.processes.pop(member)
            ended.kill()
            ended.wait()

    def wipe(self):
        shutil.rmtree(self.data)

    def call(self, stub, method, member=0, **fields):
        address = self.addresses[member]
        with (
            grpc.secure_channel(address, self._credentials)
            if self._credentials
            else grpc.insecure_channel(address, [("grpc.use_local_subchannel_pool", 1)])
        ) as channel:
            kind = {"Compact": "Compaction"}.get(method, method)
            request = getattr(etcd, f"{kind}Request")(**fields)
            return getattr(getattr(etcd, f"{stub}Stub")(channel), method)(request, timeout=5)

    def leader(self):
        states = {member: self.call("Maintenance", "Status", member) for member in self.processes}
        return next((m for m, s in states.items() if s.leader == s.header.member_id), None)

    def revision(self):
        return self.call("KV", "Range", key=b"any").header.revision

    def compact(self):
        """Moves past what any watcher has seen, and drops the history."""
        self.call("KV", "Put", key=b"another program's")
        self.call("KV", "Put", key=b"another program's")
        self.call("KV", "Compact", revision=self.revision(), physical=True)

    def set_full(self, full):
        member = self.call("Maintenance", "Status").header.member_id
        action = "ACTIVATE" if full else "DEACTIVATE"
        self.call("Maintenance", "Alarm", action=action, memberID=member, alarm="NOSPACE")

    def _answers(self, member):
        assert self.processes[member].poll() is None, "etcd did not start"
        try:
            return self.call("KV", "Range", member, key=b"any")
        except grpc.RpcError:
            return False
