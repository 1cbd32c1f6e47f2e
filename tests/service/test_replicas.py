"""What only replicas on etcd can get wrong. The rules that both stores keep are in test_rules."""

import asyncio
import contextlib
import json
import os
import shutil
import signal
import subprocess
import threading
import time
from pathlib import Path

import grpc
import pytest

from launchlink import Client, ServiceError, Unreachable, require
from launchlink.service.stores.etcd import EtcdStore
from launchlink.testing import ScriptedEngine
from launchlink.wire import rpc
from tests.etcd import Etcd
from tests.support import (
    EXAMPLE_ENGINE,
    Served,
    call,
    health,
    process,
    service_process,
    until,
    watching,
)


@pytest.fixture
def replicas(folder, etcd_url):
    with contextlib.ExitStack() as stack:
        yield [
            stack.enter_context(
                service_process(folder, listen=f"unix:{folder}/{n}", store=etcd_url)
            )
            for n in "ab"
        ]


@pytest.mark.parametrize("death", [signal.SIGKILL, signal.SIGSTOP, signal.SIGTERM])
def test_watchers_are_current_within_five_seconds_of_a_replicas_death(replicas, death):
    dying, survivor = replicas
    env = {"LAUNCHLINK_ADDRESS": survivor.address, "LAUNCHLINK_ENGINE": "a"}
    with ScriptedEngine(env) as engine, contextlib.ExitStack() as stack:
        engine.ready()
        # While the other has no socket, every watcher settles on the one that will die.
        os.rename(path := survivor.address.removeprefix("unix:"), f"{path}.hidden")
        both = f"{dying.address},{survivor.address}"
        watchers = [stack.enter_context(watching(both)) for _ in range(4)]
        for next_view in watchers:
            next_view()
        os.rename(f"{path}.hidden", path)
        dying.send_signal(death)
        died = time.monotonic()
        engine.standby()
        for next_view in watchers:
            next_view(lambda view: view.phase == "standby")
        assert time.monotonic() - died < 5


def test_an_engine_that_dies_with_its_replica_is_lost_within_15_seconds(replicas):
    dying, survivor = replicas
    env = {**os.environ, "LAUNCHLINK_ADDRESS": dying.address, "LAUNCHLINK_ENGINE": "a"}
    with process(EXAMPLE_ENGINE, env=env) as engine, watching(survivor.address) as next_view:
        next_view(lambda view: view.phase == "ready")
        until(lambda: call(dying.address, rpc.GET, name="a"))
        engine.kill()
        dying.kill()
        died = time.monotonic()
        next_view(lambda view: view.phase == "lost")
        assert time.monotonic() - died < 15


def test_a_lease_at_one_replica_holds_at_the_other_and_writes_nothing(folder):
    with Etcd(folder) as etcd, Served(folder, etcd.url, lease=1) as served:
        first, second = served.replicas
        with ScriptedEngine({"LAUNCHLINK_ADDRESS": first, "LAUNCHLINK_ENGINE": "a"}) as engine:
            engine.ready()
            until(lambda: etcd.call("KV", "Range", key=b"/launchlink/leases/a").count)
            with watching(second) as next_view:
                next_view()
                for _ in range(2):  # Two leases, as the service counts them.
                    name = f"silent-{time.time_ns()}"
                    call(second, rpc.ATTACH, name=name, incarnation="one")
                    assert next_view(lambda view: view.phase == "lost").name == name
            (stored,) = etcd.call("KV", "Range", key=b"/launchlink/leases/a").kvs
            assert stored.version == 1


def test_without_etcd_a_replica_says_so_and_afterwards_no_engine_is_lost(folder):
    with (
        Etcd(folder) as etcd,
        Served(folder, etcd.url, lease=2) as served,
        Client(served.address) as client,
        Client(served.address, timeout=1) as impatient,
        ScriptedEngine({"LAUNCHLINK_ADDRESS": served.address, "LAUNCHLINK_ENGINE": "a"}) as engine,
    ):
        engine.ready()
        before = client.get("a")
        etcd.kill()
        for replica in served.replicas:
            until(lambda replica=replica: health(replica) == "NOT_SERVING")
        with pytest.raises(Unreachable, match="cannot reach its etcd"):
            impatient.list()
        etcd.start()
        for replica in served.replicas:
            until(lambda replica=replica: health(replica) == "SERVING")
        assert client.get("a") == before


def test_behind_one_address_a_watcher_leaves_the_replica_that_lost_etcd(folder, etcd_url):
    balanced = folder / "balanced"
    with (
        Etcd(folder) as etcd,
        service_process(folder, listen=f"unix:{folder}/a", store=etcd.url) as cut_off,
        service_process(folder, listen=f"unix:{folder}/b", store=etcd_url) as other,
    ):
        for service in (cut_off, other):
            env = {"LAUNCHLINK_ADDRESS": service.address, "LAUNCHLINK_ENGINE": service.address[-1]}
            ScriptedEngine(env).fail("to have a view")
        balanced.symlink_to("a")
        with watching(f"unix:{balanced}") as next_view, grpc.insecure_channel(cut_off.address) as c:
            assert next_view().name == "a"
            balanced.unlink()
            balanced.symlink_to("b")
            etcd.kill()
            declare = c.unary_unary(f"/{rpc.SERVICE}/Declare").future
            request = rpc.DECLARE.request(declaration={"name": "a", "source": "s"})
            queued = [declare(request.SerializeToString()) for _ in range(20)]
            assert next_view().name == "b"
            assert all(write.exception(timeout=5).code().name == "UNAVAILABLE" for write in queued)
        cut_off.terminate()
        assert cut_off.wait(10) == 0


def test_a_full_etcd_refuses_only_what_it_did_not_write_and_reads_go_on(folder):
    with (
        Etcd(folder, flags=["--quota-backend-bytes=1000000"]) as etcd,
        Served(folder, etcd.url) as served,
        Client(served.address) as client,
    ):
        written = []
        with pytest.raises(ServiceError, match="space exceeded"):
            for number in range(10_000):
                written.append(client.declare(f"a{number}", require(x="x" * 50_000), source="s"))
        assert client.declarations() == [launch.declaration for launch in written]


def test_a_restored_etcd_begins_a_new_epoch(folder):
    with Etcd(folder) as etcd, Served(folder, etcd.url) as served, Client(served.address) as client:
        kept = client.declare("kept", source="s")
        etcd.kill()
        shutil.copytree(etcd.data, folder / "backup")
        etcd.start()
        lost = client.declare("lost", source="s")
        etcd.kill()
        etcd.wipe()
        (folder / "backup").rename(etcd.data)
        etcd.start()
        later = client.declare("later", source="s")
        assert kept.epoch == lost.epoch != later.epoch
        assert client.declarations() == [kept.declaration, later.declaration]

        etcd.call("KV", "DeleteRange", key=b"/launchlink/head")
        last = client.declare("last", source="s")
        assert last.epoch != later.epoch
        assert last.revision > later.revision


def test_so_does_one_that_was_restored_while_no_replica_ran(folder):
    with Etcd(folder) as etcd:
        with Served(folder, etcd.url) as served, Client(served.address) as client:
            client.declare("kept", source="s")
            etcd.kill()
            shutil.copytree(etcd.data, folder / "backup")
            etcd.start()
            lost = [client.declare(f"lost/{number}", source="s") for number in range(3)][-1]
        etcd.kill()
        etcd.wipe()
        (folder / "backup").rename(etcd.data)
        etcd.start()
        with Served(folder, etcd.url) as served, Client(served.address) as client:
            later = client.declare("later", source="s")
    assert later.revision < lost.revision and later.epoch != lost.epoch


def test_a_replica_that_joins_another_keeps_the_epoch(folder, etcd_url):
    epochs = set()
    with contextlib.ExitStack() as stack:
        for name in "ab":
            replica = service_process(folder, listen=f"unix:{folder}/{name}", store=etcd_url)
            with Client(stack.enter_context(replica).address) as client:
                epochs.add(client.declare(name, source="s").epoch)
    assert len(epochs) == 1


@pytest.mark.long
def test_etcd_is_compacted_so_a_crash_loop_never_fills_it(folder, monkeypatch):
    """It writes four times the quota."""
    monkeypatch.setattr("launchlink.service.stores.etcd_keys.COMPACT_AFTER", 1 << 20)
    with Etcd(folder, flags=["--quota-backend-bytes=10000000"]) as etcd:
        etcd.call("KV", "Put", key=b"theirs", value=b"kept")
        with Served(folder, etcd.url) as served:
            for boot in map(str, range(400)):
                fields = {"fields": {"x": {"raw": {"text_value": os.urandom(90_000).hex()}}}}
                ended = {"sequence": 1, "state": {"phase": "PHASE_FAILED"}, "resolution": fields}
                call(served.address, rpc.ATTACH, name="a", incarnation=boot)
                call(served.address, rpc.REPORT, name="a", incarnation=boot, **ended)
        assert etcd.call("KV", "Range", key=b"theirs").kvs[0].value == b"kept"


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("theirs", b"x", "another program's"),
        ("head", b"x", "another program's"),
        ("head", b'{"launchlink": 99}', "format 99"),
        ("engines/a", b"x", "'engines/a' is damaged"),
    ],
)
def test_keys_that_are_not_ours_are_refused_untouched(
    folder, shared_etcd, etcd_url, key, value, message
):
    prefix = etcd_url.rpartition("/")[2]
    written = shared_etcd.call("KV", "Put", key=f"/{prefix}/{key}".encode(), value=value)
    with pytest.raises(ServiceError, match=message):
        Served(folder, etcd_url).start()
    found = shared_etcd.call(
        "KV", "Range", key=f"/{prefix}/".encode(), range_end=f"/{prefix}0".encode()
    )
    assert [stored.mod_revision for stored in found.kvs] == [written.header.revision]


def test_a_store_of_format_1_opens_whole(folder, shared_etcd, etcd_url):
    prefix = etcd_url.rpartition("/")[2]
    kept = json.loads((Path(__file__).parent / "stores" / "etcd-format-1.json").read_text())
    for key, value in kept["keys"].items():
        shared_etcd.call("KV", "Put", key=f"/{prefix}/{key}".encode(), value=bytes.fromhex(value))
    with Served(folder, etcd_url) as served, Client(served.address) as client:
        (declaration,) = client.declarations()
        call(served.address, rpc.RENEW, name="prod/0", incarnation=client.get("prod/0").incarnation)
        view = until(lambda: (view := client.get("prod/0")).phase == "ready" and view)
    assert (declaration.name, declaration.require) == ("prod", {"page_size": 16})
    assert (view.phase, view.kv.page_size, view.raw["page_size"]) == ("ready", 16, 32)
    assert (view.declarations, view.stale) == ((declaration,), False)


@pytest.mark.long
def test_a_replica_does_not_answer_for_a_restored_etcd_until_it_has_read_it(folder, monkeypatch):
    """Another replica may have shown more than it had seen before the restore."""
    resume, let_go = EtcdStore._resume, threading.Event()

    async def late(store):
        while not let_go.is_set():
            await asyncio.sleep(0.01)
        await resume(store)

    with Etcd(folder) as etcd, Served(folder, etcd.url) as served, Client(served.address) as client:
        etcd.kill()
        subprocess.run(["cp", "-a", "--sparse=always", etcd.data, folder / "copy"], check=True)
        etcd.start()
        client.declare("a", source="s")
        until(lambda: all(call(one, rpc.LIST_DECLARATIONS) for one in served.replicas))
        monkeypatch.setattr(EtcdStore, "_resume", late)
        etcd.kill()
        etcd.wipe()
        (folder / "copy").rename(etcd.data)
        etcd.start()
        with pytest.raises(Unreachable):
            call(served.address, rpc.LIST_DECLARATIONS)
        let_go.set()
        assert client.declarations() == []
