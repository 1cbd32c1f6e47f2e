"""Prometheus metrics, and a health check for probes that cannot speak TLS."""

from __future__ import annotations

import contextlib
import socket
import threading
from collections.abc import Callable, Iterator, Sequence
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    generate_latest,
)
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from launchlink.model.errors import ServiceError
from launchlink.model.phases import Phase
from launchlink.wire.address import host_and_port


class Usage(NamedTuple):
    """Of one account of the store, in bytes."""

    account: str
    used: int
    room: int
    largest: int
    share: int


_SIZES = {
    "launchlink_stored_bytes": "What all owners keep.",
    "launchlink_room_bytes": "What all owners may keep.",
    "launchlink_largest_owner_bytes": "What the largest owner keeps.",
    "launchlink_share_bytes": "What one owner may keep.",
}


class Census(NamedTuple):
    """The fleet, as readers see it now."""

    phases: Sequence[Phase]
    stale: int
    revision: int
    usage: Sequence[Usage]


class Metrics(Collector):
    """No label holds a caller's text, so none can grow without bound or give a name away."""

    def __init__(self, census: Callable[[], Census]) -> None:
        self.healthy = True
        self._census = census
        self._all = kept = CollectorRegistry()
        self.requests = Counter(
            "launchlink_requests", "Calls that ended.", ["method", "code"], registry=kept
        )
        self.commits = Histogram(
            "launchlink_commit_seconds", "Time to make a group of changes durable.", registry=kept
        )
        self.watches = Gauge("launchlink_watches", "Open watches and listings.", registry=kept)
        self.bad_files = Gauge(
            "launchlink_credentials_outdated",
            "Changed token or TLS files that could not be used.",
            registry=kept,
        )
        self.dropped = Counter(
            "launchlink_dropped_records",
            "Dropped to keep an owner in its share.",
            ["account"],
            registry=kept,
        )
        self.compactions_failed = Counter(
            "launchlink_compactions_failed", "Times that etcd did not compact.", registry=kept
        )
        kept.register(self)
        ProcessCollector(registry=kept)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        phases, stale, revision, usage = self._census()
        by_phase = GaugeMetricFamily("launchlink_engines", "Engines, by phase.", labels=["phase"])
        for phase in (p for p in Phase if p is not Phase.UNKNOWN):
            by_phase.add_metric([phase.value], phases.count(phase))
        yield by_phase
        yield GaugeMetricFamily("launchlink_stale_engines", "Live engines that are stale.", stale)
        yield GaugeMetricFamily("launchlink_revision", "The last change.", revision)
        yield GaugeMetricFamily("launchlink_healthy", "1 while the store works.", self.healthy)
        for column, (name, meaning) in enumerate(_SIZES.items()):
            by_account = GaugeMetricFamily(name, meaning, labels=["account"])
            for account, *sizes in usage:
                by_account.add_metric([account], sizes[column])
            yield by_account

    @contextlib.contextmanager
    def served_at(self, address: str) -> Iterator[str]:
        """Gives the address, with the port that 0 stands for."""
        metrics, (host, port) = self, host_and_port(address)

        class Page(BaseHTTPRequestHandler):
            timeout = 5

            def do_GET(self) -> None:
                status, body = 404, b"see /metrics and /healthz\n"
                path = self.path.partition("?")[0]
                if path == "/metrics":
                    status, body = 200, generate_latest(metrics._all)
                elif path == "/healthz":
                    status, body = (200, b"ok\n") if metrics.healthy else (503, b"not serving\n")
                self.send_response(status)
                self.send_header("Content-Type", CONTENT_TYPE_LATEST)
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_: object) -> None:
                """Probes would drown the log."""

        class Server(ThreadingHTTPServer):
            address_family = socket.AF_INET6 if ":" in host else socket.AF_INET

        try:
            server = Server((host, port), Page)
        except OSError as error:
            raise ServiceError(f"cannot serve metrics at {address}: {error.strerror}") from None
        with server:
            threading.Thread(target=server.serve_forever, args=[0.1], daemon=True).start()
            try:
                yield f"{address.rpartition(':')[0]}:{server.server_port}"
            finally:
                server.shutdown()
