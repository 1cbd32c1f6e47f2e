"""Leases wait for a service that is kept from hearing engines, though not for ever."""

import contextlib
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from launchlink import Client
from launchlink.wire import rpc
from launchlink.wire.v1 import service_pb2 as pb
from tests.service.test_liveness import engine_process, phases_until_a_silent_engine_is_lost
from tests.support import PATIENCE, call, service_process, until, watching

pytestmark = pytest.mark.long


@pytest.fixture(params=["sqlite", "etcd"])
def store(request):
    return request.getfixturevalue("etcd_url") if request.param == "etcd" else None


@contextlib.contextmanager
def flooded(address):
    """One caller's engines open session after session, as fast as they can."""

    def keep_reconnecting(name):
        hello = pb.SessionRequest(name=name, incarnation="one").SerializeToString()
        while not over.is_set():
            # On a busy host, so short a lease may end the connection.
            with contextlib.suppress(grpc.RpcError):
                for _ in channel.stream_stream(rpc.SESSION.path)(iter([hello]), timeout=5):
                    flooding.set()

    flooding, over = threading.Event(), threading.Event()
    names = [f"greedy/{number}" for number in range(30)]
    for name in names:
        call(address, rpc.ATTACH, name=name, incarnation="one")
    with grpc.insecure_channel(address) as channel, ThreadPoolExecutor(len(names)) as pool:
        callers = pool.map(keep_reconnecting, names)
        try:
            assert flooding.wait(PATIENCE)
            yield
        finally:
            over.set()
            list(callers)


def test_a_caller_that_reconnects_in_a_loop_keeps_no_dead_engine_alive(folder, store):
    with (
        service_process(folder, "--lease", "0.25", store=store) as service,
        engine_process(service.address) as killed,
        watching(service.address, "a") as next_view,
    ):
        next_view(lambda view: view.phase == "ready")
        with flooded(service.address):
            killed.kill()
            next_view(lambda view: view.phase == "lost")


def test_a_caller_that_reconnects_in_a_loop_holds_up_no_listing(folder, store):
    with (
        service_process(folder, store=store) as service,
        engine_process(service.address) as killed,
        Client(service.address) as client,
        flooded(service.address),
    ):
        killed.kill()
        until(lambda: client.list("a")[0].phase == "lost", 15)


def test_a_service_that_was_frozen_for_longer_than_a_lease_loses_no_engine(folder, store):
    with (
        service_process(folder, "--lease", "3", store=store) as service,
        engine_process(service.address) as engine,
        watching(service.address) as next_view,
    ):
        assert next_view().phase == "ready"
        service.send_signal(signal.SIGSTOP)
        time.sleep(11)
        service.send_signal(signal.SIGCONT)
        engine.do("engine.standby()")
        assert next_view(lambda view: view.phase != "ready").phase == "standby"
        assert "lost" not in phases_until_a_silent_engine_is_lost(service.address, next_view)
