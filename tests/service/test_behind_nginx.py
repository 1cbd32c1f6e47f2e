"""Who the service says is alive behind a proxy that answers gRPC's pings itself."""

import contextlib
import os
import signal
import threading
from collections import defaultdict

import pytest

from launchlink import Client, Credentials
from tests.nginx import nginx
from tests.released import LAST
from tests.service.test_liveness import engine_process
from tests.support import process, service_process, until

pytestmark = pytest.mark.long
TOKEN = "t" * 16


class Site(contextlib.ExitStack):
    """A service behind nginx, with a watcher that goes through nginx too."""

    def start(self, folder, *options, store=None):
        (tokens := folder / "tokens").write_text(f"all engine,reader * {TOKEN}")
        self.service = self.enter_context(
            service_process(folder, "--tokens", tokens, *options, listen="127.0.0.1:0", store=store)
        )
        self.proxy = self.enter_context(nginx(folder, self.service.address))
        self.env = {"LAUNCHLINK_TOKEN": TOKEN, "LAUNCHLINK_TLS_CA": str(self.proxy.ca)}
        self.phases = defaultdict(list)
        """Each that the watcher has seen, by engine."""
        client = Client(self.proxy.address, credentials=Credentials(token=TOKEN, ca=self.proxy.ca))
        watcher = threading.Thread(target=self._watch, args=[client])
        watcher.start()
        self.callback(watcher.join)
        self.callback(client.close)

    def engine(self, name):
        return self.enter_context(engine_process(self.proxy.address, name, **self.env))

    def direct_engine(self, name):
        started = engine_process(self.service.address, name, LAUNCHLINK_TOKEN=TOKEN)
        return self.enter_context(started)

    def released_engine(self, name):
        LAST.check_installed()
        own = {"LAUNCHLINK_ADDRESS": self.proxy.address, "LAUNCHLINK_ENGINE": name}
        self.enter_context(process(LAST.engine, env=os.environ | self.env | own))
        self.await_phase(name, "ready")

    def await_phase(self, name, phase, seconds=30):
        until(lambda: self.phases[name][-1:] == [phase], seconds)

    def ever_lost(self):
        return {name for name, phases in self.phases.copy().items() if "lost" in phases}

    def _watch(self, client):
        for view in client.watch(summary=True):
            self.phases[view.name].append(view.phase)


@pytest.fixture
def site():
    with Site() as stack:
        yield stack


@pytest.mark.parametrize("store", ["sqlite", "etcd"])
def test_a_frozen_engine_is_lost_until_it_thaws_and_no_idle_one_is(request, site, folder, store):
    url = request.getfixturevalue("etcd_url") if store == "etcd" else None
    site.start(folder, "--lease", "1", store=url)
    site.released_engine("released")
    site.engine("idle")
    # With no proxy in between, an engine may hold its GIL for longer than beats would allow.
    site.direct_engine("direct").do("ctypes.PyDLL(None).sleep(60)")
    frozen = site.engine("frozen")
    frozen.do("os.fork() or os._exit(0)")  # So this is not its first session.
    assert frozen.stdout.readline() == "done\n"
    frozen.send_signal(signal.SIGSTOP)
    site.await_phase("frozen", "lost")
    frozen.send_signal(signal.SIGCONT)
    site.await_phase("frozen", "ready")
    assert site.ever_lost() == {"frozen"}
    assert sum("stopped beating" in line for line in site.service.log) == 1


def test_at_the_defaults_a_freeze_shows_within_a_minute_and_a_held_gil_never(site, folder):
    """The cases overlap, since each mostly waits."""
    site.start(folder)
    site.released_engine("released")
    others = [site.engine("idle"), site.engine("busy"), site.direct_engine("busy-direct")]
    others[0].do("time.sleep(61)")  # Longer than nginx lets a stream be idle.
    for busy in others[1:]:
        # The worst moment is just before a beat is due.
        busy.do("engine.standby(); engine.flush(); time.sleep(19); ctypes.PyDLL(None).sleep(30)")
    frozen = site.engine("frozen")
    frozen.send_signal(signal.SIGSTOP)
    site.await_phase("frozen", "lost", 60)
    assert [engine.stdout.readline() for engine in others] == ["done\n"] * 3
    assert [call for call in site.proxy.ended_calls() if call != "Attach"] == ["Session"]

    frozen.send_signal(signal.SIGCONT)
    site.await_phase("frozen", "ready")
    others[0].kill()
    site.await_phase("idle", "lost", 5)
    assert site.ever_lost() == {"frozen", "idle"}
