"""Each way in which grpcio's defaults would let users down."""

import asyncio
import os
import signal
import socket
import subprocess
import sys

import grpc
import pytest

from launchlink import (
    AsyncClient,
    Client,
    Conflict,
    LaunchlinkError,
    ServiceError,
    Unreachable,
    require,
)
from launchlink.service import Service, ServiceThread
from launchlink.service.server import SERVER_OPTIONS
from launchlink.testing import ScriptedEngine
from launchlink.wire import rpc
from launchlink.wire.dialer import CHANNEL_OPTIONS
from tests.support import PATIENCE, ROOT, Served, service_process, watching


def python(code, **env):
    command = [sys.executable, "-c", f"if True:{code}"]
    result = subprocess.run(
        command,
        env={**os.environ, **env},
        cwd=ROOT,
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_a_live_socket_is_never_taken_over(served, client, folder):
    with socket.socket(socket.AF_UNIX) as stranger:
        stranger.bind(f"{folder}/stranger.sock")
        stranger.listen()
        for address in (served.address, f"unix:{folder}/stranger.sock"):
            with pytest.raises(ServiceError, match="in use"):
                ServiceThread(Service(address, folder / "other.db")).__enter__()
    assert client.list() == []
    assert not (folder / "other.db").exists()


def test_a_file_is_not_replaced_by_the_socket(folder):
    (folder / "service.sock").write_text("notes")
    with pytest.raises(ServiceError, match="not a socket"):
        Served(folder).start()


def test_a_path_is_not_read_as_a_uri(folder):
    (folder / "a b%41?#").mkdir()
    with Served(folder / "a b%41?#") as served, Client(served.address) as client:
        assert client.list() == []


def test_two_servers_cannot_share_a_port():
    async def bind_twice():
        first, second = (grpc.aio.server(options=SERVER_OPTIONS) for _ in range(2))
        port = first.add_insecure_port("127.0.0.1:0")
        await first.start()
        try:
            second.add_insecure_port(f"127.0.0.1:{port}")
        finally:
            await first.stop(None)

    with pytest.raises(RuntimeError, match="bind"):
        asyncio.run(bind_twice())


@pytest.mark.long
@pytest.mark.lowest
async def test_a_call_keeps_its_place_while_the_service_is_starved():
    server = grpc.aio.server(options=SERVER_OPTIONS)
    port = server.add_insecure_port("127.0.0.1:0")
    await server.start()
    try:
        with grpc.insecure_channel(f"127.0.0.1:{port}", CHANNEL_OPTIONS) as channel:
            calls = [channel.unary_unary("/no/method").future(b"", timeout=100) for _ in range(5)]
            # This blocks the server's loop for longer than gRPC's own limit of 30 s.
            with pytest.raises(grpc.FutureTimeoutError):
                calls[-1].result(32)
            codes = {await asyncio.to_thread(call.code) for call in calls}
    finally:
        await server.stop(None)
    assert codes == {grpc.StatusCode.UNIMPLEMENTED}


def test_a_proxy_variable_captures_nothing():
    with (
        socket.create_server(("127.0.0.1", 0)) as proxy,
        socket.create_server(("127.0.0.1", 0)) as s,
    ):
        code = f"""
            import grpc, select
            from launchlink.wire import rpc
            from launchlink.wire.dialer import CHANNEL_OPTIONS
            channel = grpc.insecure_channel("127.0.0.1:{s.getsockname()[1]}", CHANNEL_OPTIONS)
            try:
                rpc.GET.start(channel, rpc.GET.request(), 1)
            except grpc.RpcError:
                pass
        """
        python(code, http_proxy=f"http://127.0.0.1:{proxy.getsockname()[1]}", no_proxy="")
        s.settimeout(0)
        s.accept()[0].close()


def test_reconnects_stay_frequent_through_an_outage(served, client):
    """gRPC's own backoff needs over 40 s for these attempts."""
    ScriptedEngine(client.declare("a", source="s").env).fail("to have a view")
    with socket.socket(socket.AF_UNIX) as listener, watching(served.address) as next_view:
        next_view()
        served.stop()
        listener.bind(served.address.removeprefix("unix:"))
        listener.listen()
        listener.settimeout(4)
        for _ in range(9):
            listener.accept()[0].close()


def test_an_idle_watch_earns_no_goaway(served):
    """A server with gRPC's defaults ends the connection at the third or fourth ping."""
    options = {**dict(CHANNEL_OPTIONS), "grpc.keepalive_time_ms": 1200}
    with grpc.insecure_channel(served.address, list(options.items())) as channel:
        stream = rpc.WATCH.start(channel, rpc.WATCH.request(), 7)
        assert next(stream).HasField("synced")
        with pytest.raises(grpc.RpcError):
            next(stream)
        assert stream.code() is grpc.StatusCode.DEADLINE_EXCEEDED


def test_a_watch_leaves_a_half_open_connection(folder):
    (folder / "first").mkdir()
    with service_process(folder / "first") as frozen, watching(frozen.address) as next_view:
        with Client(frozen.address) as client:
            ScriptedEngine(client.declare("old", source="s").env).fail("to have a view")
            next_view()
            frozen.send_signal(signal.SIGSTOP)
            client.timeout = 0.3
            with pytest.raises(Unreachable, match="timed out"):
                client.list()
        with Served(folder) as second, Client(second.address) as client:
            ScriptedEngine(client.declare("new", source="s").env).fail("to have a view")
            os.link(second.address.removeprefix("unix:"), folder / "link")
            os.rename(folder / "link", frozen.address.removeprefix("unix:"))
            next_view(lambda view: view.name == "new")


def test_a_listing_may_exceed_the_message_limit(client):
    ballast = {f"field_{number}": "x" * 100_000 for number in range(5)}
    for name in "abcdef":
        ScriptedEngine(client.declare(name, source="s").env, defaults=ballast).fail("ended")
    assert [len(view.fields) for view in client.list()] == [10] * 6


def test_a_huge_refusal_keeps_its_type(client):
    fields = [f"field_{number:0100}" for number in range(500)]
    client.declare("a", require(**dict.fromkeys(fields, "é" * 150)), source="first")
    with pytest.raises(Conflict, match=r"and \d+ more") as refusal:
        client.declare("a", require(**dict.fromkeys(fields, "ü" * 150)), source="second")
    assert refusal.value.total == 500


def test_an_async_client_refuses_a_second_loop(served):
    client, loop = AsyncClient(served.address), asyncio.new_event_loop()
    loop.run_until_complete(client.list())
    with pytest.raises(LaunchlinkError, match="one event loop"):
        asyncio.run(client.list())
    loop.run_until_complete(client.close())
    loop.close()


async def test_an_engine_reports_while_its_event_loop_is_blocked(client):
    with ScriptedEngine(client.declare("a", source="s").env) as engine:
        engine.ready()
        assert client.get("a").phase == "ready"


def test_importing_opens_nothing_and_an_engine_loads_no_library_of_the_service(client):
    code = """
        import os, sys
        def opened():
            return [len(os.listdir(f"/proc/self/{kind}")) for kind in ("fd", "task")]
        before = opened()
        from examples.engine import *
        assert "grpc" not in sys.modules
        import launchlink.client
        assert opened() == before
        with Engine(PIPELINE, Args()) as engine:
            engine.publish()
        unwanted = {"click", "rich", "yaml", "grpc_health.v1", "grpc_reflection.v1alpha"}
        assert not unwanted & set(sys.modules)
    """
    python(code, **client.declare("a", source="s").env)


def test_a_forked_child_leaves_its_parents_connection_alone(client):
    code = """
        import os, time
        from examples.engine import *
        from launchlink import Client
        client = Client()
        with Engine(PIPELINE, Args()) as engine:
            config = engine.publish()
            engine.flush()
            if not (child := os.fork()):
                config.override("child", weight_version="forked")
                engine.end("the child's failure is not the engine's")
                try:
                    client.list()
                except LaunchlinkError:
                    os._exit(0)
                os._exit(1)
            assert os.waitpid(child, 0)[1] == 0
            engine.ready(allocate_cache(config))
    """
    python(code, **client.declare("a", source="s").env)
    view = client.get("a")
    assert (view.phase, view["weight_version"]) == ("stopped", "forked")


@pytest.mark.parametrize(("last", "phase"), [("pass", "stopped"), ("1 / 0", "failed")])
def test_open_channels_do_not_keep_a_process_from_exiting(client, last, phase):
    code = f"""if True:
        from examples.engine import *
        from launchlink import Client
        engine = Engine(PIPELINE, Args())
        engine.ready(allocate_cache(engine.publish()))
        views = Client().watch()
        next(views)
        {last}
    """
    env = {**os.environ, **client.declare("a", source="s").env}
    subprocess.run([sys.executable, "-c", code], env=env, cwd=ROOT, timeout=PATIENCE)
    assert client.get("a").phase == phase


def test_a_detached_engine_holds_no_socket_and_no_thread(client):
    code = """
        import glob, os
        from examples.engine import *
        def held():
            sockets = [p for p in glob.glob("/proc/self/fd/*") if "socket:" in os.path.realpath(p)]
            return sockets, set(os.popen(f"cat /proc/{os.getpid()}/task/*/comm"))
        before = held()
        with Engine(PIPELINE, Args()) as engine:
            engine.publish()
            for _ in range(20):
                engine.flush()
                assert all(now != then for now, then in zip(held(), before))
                engine.detach()
                assert held() == before
                engine.restored()
    """
    python(code, **client.declare("a", source="s").env)
