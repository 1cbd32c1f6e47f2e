"""Every wait ends once its engines can no longer come, and not before."""

import asyncio
import contextlib
import os
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from launchlink import (
    AsyncClient,
    Client,
    EngineEnded,
    NeverReady,
    Node,
    NotReady,
    Unreachable,
    require,
)
from launchlink.adapters import Facts, Phase
from launchlink.adapters.probes import accepts, announce_once
from launchlink.model.schema import FieldSpec
from launchlink.runtime.adapter import Input, Resolved
from launchlink.runtime.driver import Driver
from launchlink.runtime.plugin import Plugin
from launchlink.runtime.settings import Settings
from launchlink.testing import ScriptedEngine
from launchlink.wire import rpc
from tests.support import (
    EXAMPLE_ENGINE,
    LAUNCHLINK,
    PATIENCE,
    Served,
    call,
    process,
    until,
    watching,
)


def named(launch, name):
    return ScriptedEngine({**launch.env, "LAUNCHLINK_ENGINE": name})


@contextlib.contextmanager
def waiting(client, wait, *arguments):
    """A wait on another thread, which closing the client ends."""
    with ThreadPoolExecutor() as pool, contextlib.closing(client):
        yield pool.submit(wait, *arguments)


@pytest.mark.parametrize("turns", range(4))
@pytest.mark.parametrize("kind", ["watch", "ready", "call"])
async def test_a_cancelled_task_ends_even_if_its_client_closes_at_once(client, kind, turns):
    async def work():
        while kind == "call":
            await opened.list()
            started.set()
        if kind == "ready":
            asyncio.get_running_loop().call_later(0.05, started.set)
            await opened.ready("nobody")
        async for _ in opened.watch():
            started.set()

    ScriptedEngine(client.declare("a", source="s").env).fail("to have a view")
    started = asyncio.Event()
    async with AsyncClient(client.address) as opened:
        task = asyncio.create_task(work())
        await started.wait()
        for _ in range(turns):
            await asyncio.sleep(0)
        task.cancel()
    await asyncio.wait([task], timeout=PATIENCE)
    assert task.cancelled()


def test_a_process_that_dies_before_it_attaches_ends_every_wait(client):
    ScriptedEngine(client.declare("b", source="s").env).fail("yesterday")
    launch = client.declare("b", source="s")
    with process([*LAUNCHLINK, "wait", "b"]) as command, waiting(client, launch.ready) as ready:
        until(lambda: "yesterday" in command.stderr.readline())
        launch.exited(3)
        assert "exited with status 3 before it attached" in str(ready.exception(PATIENCE))
        assert command.wait(PATIENCE) == 1
        assert "b failed: exited with status 3" in command.stderr.read()
        with pytest.raises(EngineEnded, match="status 3"):
            launch.ready_under(1, timeout=PATIENCE)


async def test_it_ends_the_launchs_wait_even_while_another_engine_holds_the_name(client):
    with ScriptedEngine(client.declare("a", source="s").env) as holder:
        holder.ready()
        async with AsyncClient() as opened:
            launch = await opened.declare("a", require(page_size=8), source="s", next_start=True)
            ready = asyncio.create_task(launch.ready(timeout=PATIENCE))
            await opened.list()
            await launch.exited(-9)
            with pytest.raises(EngineEnded, match="killed by signal 9 before it attached"):
                await ready
        assert client.get("a").phase == "ready"


def test_an_exit_under_a_fleets_name_makes_no_engine_of_that_name(client):
    launch = client.declare("fleet", source="s")
    named(launch, "fleet/0").fail("no memory")
    launch.exited(1)
    assert [view.name for view in client.list()] == ["fleet/0"]


@pytest.mark.parametrize("names", [["f/1"] * 3, ["f/1", "f/2", "f/3"]])
def test_a_crash_loop_ends_a_wait_for_a_count(client, names):
    launch = client.declare("f", source="s")
    with named(launch, "f/0") as healthy, waiting(client, launch.ready_under, 2) as ready:
        healthy.ready()
        for name in names[:2]:
            named(launch, name).fail("no memory")
        with pytest.raises(NotReady):
            launch.ready_under(2, timeout=0.2)
        named(launch, names[2]).fail("no memory")
        error = ready.exception(PATIENCE)
    assert str(error) == f"3 boots have failed. The last: {names[2]} failed: no memory"


def test_a_crash_loop_ends_no_wait_that_other_engines_can_still_satisfy(client):
    launch = client.declare("f", source="s")
    with named(launch, "f/slow") as slow:
        slow.resolve()
        with waiting(client, launch.ready_under, 1) as ready:
            for _ in range(8):
                named(launch, "f/broken").fail("no memory")
            slow.ready()
            assert [view.name for view in ready.result(PATIENCE)] == ["f/slow"]


def test_a_wait_for_a_count_ends_if_nothing_replaces_a_failed_engine(client, monkeypatch):
    monkeypatch.setattr("launchlink.client.verdicts.REPLACEMENT", 0.3)
    launch = client.declare("f", source="s")
    named(launch, "f/0").fail("no memory")
    with pytest.raises(EngineEnded, match="f/0 failed: no memory"):
        launch.ready_under(2, timeout=PATIENCE)


def test_an_engine_that_is_killed_while_it_loads_ends_the_wait(folder, monkeypatch):
    monkeypatch.setattr("launchlink.client.verdicts.REVIVAL", 0.3)
    with Served(folder, lease=0.5) as served, Client(served.address) as client:
        launch = client.declare("a", source="s")
        call(served.address, rpc.ATTACH, name="a", incarnation="silent")
        with pytest.raises(EngineEnded, match="a is lost"):
            launch.ready(timeout=PATIENCE)


def test_an_engine_that_is_lost_for_a_moment_does_not(folder):
    with Served(folder, lease=0.5) as served, Client(served.address) as client:
        launch = client.declare("fleet", source="s")
        env = {**os.environ, **launch.env, "LAUNCHLINK_ENGINE": "fleet"}
        with process(EXAMPLE_ENGINE, env=env) as engine, watching(served.address) as next_view:
            launch.ready(timeout=PATIENCE)
            engine.send_signal(signal.SIGSTOP)
            next_view(lambda view: view.phase == "lost")
            with pytest.raises(NotReady, match="is lost"):
                launch.ready(timeout=0.3)
            engine.send_signal(signal.SIGCONT)
            assert launch.ready(timeout=PATIENCE).phase == "ready"


def test_a_wait_with_no_timeout_ends_if_the_service_stays_away(client, served, monkeypatch):
    monkeypatch.setattr("launchlink.client.verdicts.OUTAGE", 0.3)
    with waiting(client, client.ready, "a") as ready:
        until(lambda: client._dialer._calls.total())
        client.list()
        served.stop()
        assert isinstance(ready.exception(PATIENCE), Unreachable)


def adapter_at(place):
    return SimpleNamespace(
        kind="nodes",
        version="1",
        read_input=lambda: Input({"size": FieldSpec("all", int)}, {"size": 1}),
        read_resolved=lambda: Resolved(facts_in=lambda _: Facts(node=place)),
    )


@contextlib.contextmanager
def node(client, name, rank, rendezvous="10.0.0.1:5000", ready=False):
    """The driver of one of an engine's two nodes."""
    env = {"LAUNCHLINK_ENGINE": name, "LAUNCHLINK_ADDRESS": client.address}
    driver = Driver(adapter_at(Node(rank, 2, rendezvous)), Settings.read(env))
    driver.declare()
    driver.resolved()
    if ready:
        driver.enter(Phase.READY, str)
    assert driver.flush(PATIENCE)
    yield driver
    driver.end()


def names(views):
    return [view.name for view in views]


@pytest.mark.parametrize(("leads", "follows"), [("f/a", "f/b"), ("f/b", "f/a")])
def test_a_follower_counts_only_while_its_leader_is_ready(client, leads, follows):
    with node(client, leads, 0) as leader, node(client, follows, 1, ready=True):
        with pytest.raises(NotReady):
            client.ready_under("f", 1, timeout=0.3)
        # A waiter that does not see the leader has only the follower's word.
        assert client.ready(follows, timeout=PATIENCE).node.rank == 1
        with ThreadPoolExecutor() as pool:
            both = pool.submit(client.ready_under, "f", 2, timeout=PATIENCE)
            leader.enter(Phase.READY, str)
            assert names(both.result()) == ["f/a", "f/b"]


def test_another_engines_leader_holds_no_follower_back(client):
    with node(client, "f/a", 0, "10.0.0.2:5000"), node(client, "f/b", 1, ready=True):
        assert names(client.ready_under("f", 1, timeout=PATIENCE)) == ["f/b"]


def test_an_engine_that_says_it_will_not_be_ready_ends_the_wait_until_it_is(client):
    with node(client, "f/a", 0) as leader, node(client, "f/b", 1, ready=True):
        leader.not_ready("its warm-up failed")
        with pytest.raises(NeverReady, match="f/a will not be ready: its warm-up failed"):
            client.ready("f/a", timeout=PATIENCE)
        with pytest.raises(NeverReady, match="its warm-up failed"):
            client.ready_under("f", 1, timeout=PATIENCE)
        leader.enter(Phase.READY, str)
        assert leader.flush(PATIENCE)
        assert client.ready("f/a", timeout=PATIENCE).not_ready_because == ""


def test_a_front_end_that_stays_shut_ends_the_wait_and_is_still_asked(client, monkeypatch):
    launch, plugin = client.declare("a", source="s"), Plugin("nodes", "1")
    for variable, value in launch.env.items():
        monkeypatch.setenv(variable, value)
    assert plugin.begin(adapter_at(Node()))
    plugin.resolved()
    with socket.socket() as front_end, contextlib.ExitStack() as stack:
        stack.callback(plugin.end)
        front_end.bind(("127.0.0.1", 0))
        plugin.expect(0, 1)
        announce_once(plugin, lambda: accepts(front_end.getsockname()), url=None, patience=0.1)
        with pytest.raises(NeverReady, match="its health check has failed"):
            launch.ready(timeout=PATIENCE)
        front_end.listen()
        until(lambda: client.get("a").phase == "ready")
