import os
import resource
import shlex
import signal
import time
import urllib.request

import grpc
import pytest
from prometheus_client.parser import text_string_to_metric_families

from launchlink import Client, NotFound, require
from launchlink.service.server import LEASE
from launchlink.service.state.leases import Leases
from launchlink.testing import ScriptedEngine
from launchlink.wire import rpc
from tests.support import (
    EXAMPLE_ENGINE,
    PATIENCE,
    ROOT,
    health,
    process,
    service_process,
    until,
    watching,
)


def fetch(url):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(url, timeout=PATIENCE) as page:
            return page.status, page.read().decode()
    except urllib.error.HTTPError as error:
        with error:
            return error.code, ""


def test_metrics_count_what_happened_and_health_follows_the_store(folder):
    with (
        service_process(folder, "--metrics", "127.0.0.1:0") as service,
        Client(service.address) as client,
        ScriptedEngine(client.declare("private", require(page_size=4), source="s").env) as engine,
        watching(service.address) as next_view,
    ):
        engine.ready()
        next_view()
        client.withdraw("private", source="s")
        with pytest.raises(NotFound):
            client.get("absent")
        _, page = fetch(f"{service.metrics}/metrics")
        samples = {
            (sample.name.removeprefix("launchlink_"), *sample.labels.values()): sample.value
            for family in text_string_to_metric_families(page)
            for sample in family.samples
        }
        for one in (
            ("requests_total", "OK", "Declare"),
            ("requests_total", "NOT_FOUND", "Get"),
            ("engines", "ready"),
            ("stale_engines",),
            ("watches",),
            ("healthy",),
        ):
            assert samples[one] == 1
        assert samples["commit_seconds_count",] == samples["revision",]
        assert "private" not in page

        assert fetch(f"{service.metrics}/healthz")[0] == 200
        resource.prlimit(service.pid, resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
        engine.fail("to have something to write")
        until(lambda: fetch(f"{service.metrics}/healthz")[0] == 503)


def test_a_bug_in_the_background_is_logged_and_shows_in_health(served, monkeypatch, caplog):
    with monkeypatch.context() as patch:
        patch.setattr(Leases, "tick", lambda *_: 1 / 0)
        until(lambda: health(served.address) == "NOT_SERVING")
    until(lambda: health(served.address) == "SERVING")
    assert "ZeroDivisionError" in caplog.text


def test_sigterm_tells_watchers_to_go_elsewhere_and_leaves_a_whole_store(folder):
    with service_process(folder) as service, grpc.insecure_channel(service.address) as channel:
        stream = rpc.WATCH.start(channel, rpc.WATCH.request(), PATIENCE)
        next(stream)
        service.send_signal(signal.SIGTERM)
        with pytest.raises(grpc.RpcError):
            next(stream)
        assert (stream.code().name, stream.details()) == ("UNAVAILABLE", "the service is stopping")
        assert service.wait(PATIENCE) == 0
    assert not (folder / "store.db-wal").exists()


def test_a_killed_engine_is_lost_long_before_its_lease_would_run_out(client):
    env = {**os.environ, **client.declare("a", source="s").env}
    with process(EXAMPLE_ENGINE, env=env) as engine, watching(client.address) as next_view:
        next_view(lambda view: view.phase == "ready")
        engine.kill()
        killed = time.monotonic()
        next_view(lambda view: view.phase == "lost")
        assert time.monotonic() - killed < LEASE / 2


def test_the_image_copies_files_that_exist_and_takes_the_charts_arguments():
    lines = (ROOT / "deploy" / "Dockerfile").read_text().splitlines()
    assert 'ENTRYPOINT ["launchlink", "serve"]' in lines
    for line in lines:
        if line.startswith("COPY") and "--from" not in line:
            assert all((ROOT / source).exists() for source in shlex.split(line)[1:-1])
