"""Who the service says is alive: after a kill, a cut, a held GIL, a restart, and under load."""

import asyncio
import contextlib
import json
import os
import resource
import signal
import subprocess
import sys
import threading
import time

import grpc
import pytest

from launchlink import (
    Client,
    Credentials,
    EngineEnded,
    NameInUse,
    NotReady,
    TooLate,
    Unreachable,
    require,
)
from launchlink.service.state.leases import Leases
from launchlink.service.state.registry import Registry
from launchlink.testing import ScriptedEngine
from launchlink.wire import rpc
from launchlink.wire.v1 import view_pb2
from launchlink.wire.v1.value_pb2 import Value
from tests.commands import launchlink
from tests.etcd import Etcd
from tests.faults.proxy import Proxy
from tests.support import (
    EXAMPLE_ENGINE,
    PATIENCE,
    ROOT,
    Served,
    call,
    process,
    service_process,
    until,
    watching,
)

# The example engine, which then runs each line of its input.
OBEDIENT = """if True:
    import ctypes, os, sys, time
    from examples.engine import *
    with Engine(PIPELINE, Args()) as engine:
        engine.ready(allocate_cache(engine.publish()))
        engine.flush()
        print("ready", flush=True)
        for line in sys.stdin:
            exec(line)
            print("done", flush=True)
"""


@contextlib.contextmanager
def engine_process(address, name="a", **env):
    env = {**os.environ, "LAUNCHLINK_ADDRESS": address, "LAUNCHLINK_ENGINE": name, **env}
    options = {"env": env, "cwd": ROOT, "stdin": subprocess.PIPE, "start_new_session": True}
    with process([sys.executable, "-c", OBEDIENT], **options) as engine:
        try:
            assert engine.stdout.readline() == "ready\n"
            engine.do = lambda line: print(line, file=engine.stdin, flush=True)
            yield engine
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(engine.pid, signal.SIGKILL)


def scripted(address, name="a", **env):
    return ScriptedEngine({"LAUNCHLINK_ADDRESS": address, "LAUNCHLINK_ENGINE": name, **env})


def phases_until_a_silent_engine_is_lost(address, next_view):
    """What a watcher sees of the others during one whole lease."""
    silent, seen = f"silent-{time.time_ns()}", set()
    call(address, rpc.ATTACH, name=silent, incarnation="one")
    while ((view := next_view()).name, view.phase) != (silent, "lost"):
        seen |= {view.phase} if view.name != silent else set()
    return seen


def hears(client, name):
    """Whether a new watch would be given this engine. It takes a kill some milliseconds to show."""
    with grpc.insecure_channel(client.address) as channel:
        first = next(rpc.WATCH.start(channel, rpc.WATCH.request(name=name), PATIENCE))
    return first.view.state.phase == view_pb2.PHASE_READY


@pytest.fixture(params=["sqlite", "etcd"])
def store(request):
    return request.getfixturevalue("etcd_url") if request.param == "etcd" else None


@pytest.mark.parametrize("size", [16, 32])
def test_after_a_kill_the_next_engine_is_the_one_that_counts(folder, store, size):
    with Served(folder, store, lease=600) as served, Client(served.replicas[0]) as client:
        first = client.declare("a", require(page_size=16), source="s")
        with engine_process(served.replicas[-1]) as killed:  # On etcd, at the other replica.
            assert first.ready(timeout=PATIENCE)
            killed.kill()
            killed.wait()
        until(lambda: not hears(client, "a"), 1)
        launch = client.declare("a", require(page_size=size), source="s")
        with process(EXAMPLE_ENGINE, env=os.environ | launch.env):
            view = launch.ready(timeout=PATIENCE)
    assert (view.launch_id, view.kv.page_size, view.previous.phase) == (launch.id, size, "lost")


def test_a_forked_child_keeps_no_dead_engine_alive_and_can_use_grpc(folder):
    with (
        Served(folder, lease=600) as served,
        engine_process(served.address) as engine,
        watching(served.address) as next_view,
    ):
        assert next_view().phase == "ready"
        child = (
            "__import__('launchlink').Client().get('a'), print('got', flush=True), time.sleep(99)"
        )
        engine.do(f"os.fork() or ({child})")
        engine.do("engine.standby(); engine.flush()")
        assert sorted(engine.stdout.readline() for _ in range(3)) == ["done\n", "done\n", "got\n"]
        assert next_view().phase == "standby"
        engine.kill()
        assert "did not come back" in next_view().reason
        os.killpg(engine.pid, signal.SIGKILL)
        assert engine.stderr.read() == ""


def test_an_engine_that_died_with_the_service_is_not_vouched_for(folder, store):
    with service_process(folder, store=store) as service, engine_process(service.address):
        service.kill()
        service.wait()
    with service_process(folder, store=store) as service, Client(service.address) as client:
        with pytest.raises(NotReady):
            client.ready("a", timeout=0.5)
        assert "no live engine" in launchlink("check", "--address", client.address, status=1).stdout
        assert client.get("a").phase == "lost"
        with watching(service.address) as next_view:
            assert next_view().phase == "lost"


def test_an_engine_outlives_a_restart_and_no_watcher_sees_a_flap(folder, store):
    with (
        Served(folder, store, lease=3) as served,
        scripted(served.address) as engine,
        watching(served.address) as next_view,
    ):
        engine.ready()
        next_view(lambda view: view.phase == "ready")
        served.stop()
        served.start()
        assert phases_until_a_silent_engine_is_lost(served.address, next_view) <= {"ready"}


def test_a_balancer_may_cut_its_connection_and_send_it_to_another_replica(folder, store):
    with contextlib.ExitStack() as stack:
        served = stack.enter_context(Served(folder, store, lease=3))
        proxies = [stack.enter_context(contextlib.closing(Proxy(r))) for r in served.replicas]
        engine = stack.enter_context(scripted(",".join(proxy.address for proxy in proxies)))
        engine.ready()
        next_view = stack.enter_context(watching(served.address))
        assert next_view().phase == "ready"
        for step in range(10):
            assert sum(proxy.cut() for proxy in proxies)
            engine.override("test", page_size=step + 2)
        for proxy in proxies:
            proxy.cut()
        assert phases_until_a_silent_engine_is_lost(served.address, next_view) == {"ready"}


def test_a_killed_engine_is_lost_while_the_disk_is_full(folder):
    with (
        service_process(folder) as service,
        Client(service.address) as client,
        engine_process(service.address) as killed,
        engine_process(service.address, "b") as alive,
        watching(service.address, "a") as next_view,
    ):
        assert next_view().phase == "ready"
        resource.prlimit(service.pid, resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
        alive.do("engine.publish().override('test', weight_version='2')")
        killed.kill()
        lost = next_view()
        assert [view.phase for view in (lost, *client.list())] == ["lost", "lost", "ready"]
        resource.prlimit(service.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        assert next_view(lambda view: view.revision > lost.revision).phase == "lost"
        until(lambda: client.get("b")["weight_version"] == "2")


def test_a_killed_engine_is_lost_at_each_replica_while_etcd_is_full(folder):
    with (
        Etcd(folder) as etcd,
        Served(folder, etcd.url) as served,
        engine_process(served.replicas[0]) as killed,
    ):
        until(lambda: etcd.call("KV", "Range", key=b"/launchlink/leases/a").count)
        etcd.set_full(True)
        killed.kill()
        for replica in served.replicas:
            with Client(replica) as client:
                until(lambda client=client: client.get("a").phase == "lost")


def test_an_engine_that_holds_its_gil_past_a_lease_stays_ready(client):
    with engine_process(client.address) as engine, watching(client.address) as next_view:
        assert next_view().phase == "ready"
        engine.do("os.fork() or os._exit(0); ctypes.PyDLL(None).sleep(16)")
        assert phases_until_a_silent_engine_is_lost(client.address, next_view) == set()
        with pytest.raises(TooLate):
            client.declare("a", require(page_size=32), source="late")
        with pytest.raises(NameInUse):
            scripted(client.address, LAUNCHLINK_TIMEOUT="0").ready()
        engine.do("engine.standby()")
        assert next_view(lambda view: view.name == "a").phase == "standby"


def test_a_displaced_engine_takes_its_name_back_once_that_is_free(folder, store):
    with (
        Served(folder, store, lease=1) as served,
        Client(served.address) as client,
        engine_process(served.address) as frozen,
    ):
        before = client.get("a")
        frozen.send_signal(signal.SIGSTOP)
        with scripted(served.address) as duplicate:
            duplicate.ready()
            frozen.send_signal(signal.SIGCONT)
            until(lambda: "was replaced" in frozen.stderr.readline())
            assert client.get("a").kind == "scripted"
        after = client.ready("a", timeout=PATIENCE)
    assert (after.incarnation, after.fields) == (before.incarnation, before.fields)


def test_a_revoked_token_ends_its_sessions(folder):
    (tokens := folder / "tokens").write_text(f"e engine * {'e' * 16}\nr reader * {'r' * 16}")
    with (
        service_process(folder, "--tokens", tokens) as service,
        engine_process(service.address, LAUNCHLINK_TOKEN="e" * 16),
        watching(service.address, credentials=Credentials(token="r" * 16)) as next_view,
    ):
        assert next_view().phase == "ready"
        tokens.write_text(f"r reader * {'r' * 16}")
        assert next_view().phase == "lost"


@pytest.mark.parametrize("flood", ["gets", "declarations"])
@pytest.mark.long
@pytest.mark.lowest
async def test_a_flood_of_calls_costs_no_engine_its_place_or_its_boot(folder, flood):
    async def keep_calling(channel, number):
        declaration = {"name": f"flood/{number}", "source": "s"}
        while not over.is_set():
            declaration["require"] = {"x": Value(int_value=time.time_ns())}
            method, fields = (rpc.GET, {"name": "a"})
            if flood == "declarations":
                method, fields = rpc.DECLARE, {"declaration": declaration}
            with contextlib.suppress(grpc.RpcError):
                await method.start(channel, method.request(**fields), None)
                answered.set()

    async def flooded(work):
        async with grpc.aio.insecure_channel(service.address) as channel:
            callers = asyncio.gather(*(keep_calling(channel, number) for number in range(3000)))
            try:
                await answered.wait()
                await asyncio.to_thread(work)
            finally:
                over.set()  # After this many cancellations, grpcio 1.66 hangs as it shuts down.
                await callers

    def boot_and_reconnect():
        booting.ready()
        assert proxy.cut()
        booting.override("test", page_size=2)

    answered, over = asyncio.Event(), asyncio.Event()
    with (
        service_process(folder, "--lease", "2") as service,
        contextlib.closing(Proxy(service.address)) as proxy,
        engine_process(service.address),
        scripted(proxy.address, "booting") as booting,
        watching(service.address) as next_view,
    ):
        await flooded(boot_and_reconnect)
        seen = phases_until_a_silent_engine_is_lost(service.address, next_view)
    assert "ready" in seen and "lost" not in seen


def test_a_declaration_that_was_not_confirmed_says_that_it_may_be_stored(client, monkeypatch):
    declare, gave_up = Registry.declare, threading.Event()
    monkeypatch.setattr(Registry, "declare", lambda *a: (gave_up.wait(PATIENCE), declare(*a))[1])
    with Client(timeout=1) as impatient, pytest.raises(Unreachable, match="may have been stored"):
        impatient.declare("a", source="s")
    gave_up.set()


def test_engines_that_boot_keep_no_dead_one_alive():
    leases, dead = Leases(10, lambda _: None), [f"dead/{number}" for number in range(100)]
    for name in dead:
        leases.grant(name, new=True, detached=False)
        leases.open(name, name)
    for name in dead:
        leases.close(name, name, cut=True)
    for tick in range(30):
        leases.grant(name := f"new/{tick}", new=True, detached=False)
        leases.renew(name)
        leases.open(name, name)
        overdue = leases.tick(0.1)
    assert set(overdue) == set(dead)


def test_a_wait_for_a_count_prints_nothing_of_engines_that_had_ended(client):
    for number in range(20):
        scripted(client.address, f"f/dead-{number}").fail("no memory")
    with scripted(client.address, "f/live") as engine:
        engine.ready()
        waited = launchlink("wait", "f", "--count", "1", "--json")
    assert "dead" not in waited.stderr
    assert json.loads(waited.stdout)[0]["fields"]["page_size"] == 1


def test_a_new_epoch_does_not_make_an_old_failure_count(client, served, folder):
    scripted(client.address).fail("yesterday")
    launch = client.declare("a", source="s")
    served.stop()
    (folder / "store.db.lock").unlink()
    served.start()
    with pytest.raises(NotReady):
        launch.ready(timeout=0.3)
    scripted(client.address).fail("today")
    with pytest.raises(EngineEnded, match="today") as ended:
        launch.ready(timeout=PATIENCE)
    assert ended.value.view["page_size"] == 1
