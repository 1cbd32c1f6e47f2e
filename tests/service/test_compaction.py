"""From 3.5.28 on, etcd lets only its root user compact. Only 3.4 can be had here, so a stand-in
refuses that one call as those releases do, and passes all others on to a real etcd.
"""

import contextlib
import logging
import re
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from launchlink import Client, require
from launchlink.service import Service, ServiceThread


class NotRoot(grpc.GenericRpcHandler):
    def __init__(self, channel):
        self._channel = channel

    def service(self, details):
        def forward(requests, context):
            if details.method.endswith("/Compact"):
                context.abort(grpc.StatusCode.PERMISSION_DENIED, "etcdserver: permission denied")
            answers = self._channel.stream_stream(details.method)(requests)
            context.add_callback(answers.cancel)
            try:
                yield from answers
            except grpc.RpcError as failure:
                context.abort(failure.code(), failure.details())

        return grpc.stream_stream_rpc_method_handler(forward)


@contextlib.contextmanager
def not_root(etcd):
    with grpc.insecure_channel(etcd.addresses[0]) as channel, ThreadPoolExecutor(8) as pool:
        server = grpc.server(pool, [NotRoot(channel)])
        port = server.add_insecure_port("127.0.0.1:0")
        server.start()
        try:
            yield f"etcd://127.0.0.1:{port}/not-root"
        finally:
            server.stop(0).wait()


def failures(service):
    with urllib.request.urlopen(f"http://{service.metrics}/metrics") as page:
        return float(re.search(rb"\nlaunchlink_compactions_failed_total (\S+)", page.read())[1])


@pytest.mark.long
def test_a_refusal_is_told_at_the_start_and_counted(folder, shared_etcd, caplog, monkeypatch):
    monkeypatch.setattr("launchlink.service.stores.etcd_keys.COMPACT_AFTER", 100_000)
    caplog.set_level(logging.INFO, "launchlink.service")
    with not_root(shared_etcd) as url:
        service = Service(f"unix:{folder}/s.sock", url, metrics="127.0.0.1:0")
        with ServiceThread(service), Client(service.address) as client:
            assert failures(service) == 1
            assert re.search("not-compacted .*permission denied.*role root", caplog.text)
            for number in range(4):
                client.declare("a", require(x=f"{number:100000}"), source="s")
            assert failures(service) == 4


@pytest.mark.long
def test_asking_at_the_start_drops_no_revision(folder, shared_etcd, etcd_url):
    old = shared_etcd.call("KV", "Put", key=b"theirs", value=b"old").header.revision
    shared_etcd.call("KV", "Put", key=b"theirs", value=b"new")
    service = Service(f"unix:{folder}/s.sock", etcd_url, metrics="127.0.0.1:0")
    with ServiceThread(service):
        assert failures(service) == 0
    assert shared_etcd.call("KV", "Range", key=b"theirs", revision=old).kvs[0].value == b"old"
