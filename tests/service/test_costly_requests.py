"""No request costs the service much more than its size.

The cost is counted in the calls that the service's threads make, and not timed.
"""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from launchlink import require
from launchlink.model import declarations
from launchlink.model.secrets import holds_secret
from launchlink.service.state import old_secrets
from launchlink.wire import rpc
from tests import costly_requests
from tests.support import PATIENCE, Served


@pytest.fixture(params=["sqlite", "etcd"])
def calls_for(request, folder):
    """Counts for one costly request at one scale, against a new store."""
    url = request.getfixturevalue("etcd_url") if request.param == "etcd" else None

    def calls_for(prepare, scale):
        place = f"{prepare.__name__[:20]}-{scale}"
        (folder / place).mkdir()
        counter = itertools.count()
        threading.setprofile(lambda *_: next(counter))
        try:
            with Served(folder / place, url and f"{url}-{place}", lease=600) as served:
                send = prepare(served.address, scale)
                before = next(counter)
                send()
                return next(counter) - before
        finally:
            threading.setprofile(None)

    return calls_for


def test_a_declaration_full_of_secrets_costs_no_more_than_a_plain_one(calls_for):
    crafted, plain = costly_requests.many_secrets, costly_requests.plain_text
    assert calls_for(crafted, 4) < calls_for(plain, 4)


@pytest.mark.long
@pytest.mark.parametrize("calls_for", ["sqlite"], indirect=True)
@pytest.mark.parametrize("prepare", costly_requests.PRODUCTS, ids=lambda each: each.__name__)
def test_four_times_the_size_is_not_sixteen_times_the_cost(calls_for, prepare):
    # The constant is for what the service does meanwhile, such as watching over leases.
    assert calls_for(prepare, 4) < 6 * calls_for(prepare, 1) + 100_000


@pytest.mark.parametrize("method", [rpc.DECLARE, rpc.PREVIEW, rpc.ATTACH], ids=lambda m: m.name)
def test_others_are_served_while_a_long_declaration_is_searched(
    served, client, monkeypatch, method
):
    searching, answered = threading.Event(), threading.Event()

    def search(key, value):
        if key == "long":
            searching.set()
            assert answered.wait(PATIENCE)
        return holds_secret(key, value)

    monkeypatch.setattr(declarations, "holds_secret", search)
    long = costly_requests.declaration("a", long="text " * 10_000)
    parts = {"declaration": long}
    if method is rpc.ATTACH:
        parts = {"name": "a", "incarnation": "one", "resume": {"declarations": [long]}}
    with ThreadPoolExecutor() as pool:
        sent = pool.submit(costly_requests.send, served.address, method, **parts)
        assert searching.wait(PATIENCE)
        client.declare("b", require(x=1), source="s")
        answered.set()
        assert sent.result()


def test_what_an_engine_took_is_not_searched_again_after_a_restart(served, client, monkeypatch):
    seal = {"declarations": [costly_requests.declaration("a", long="text " * 10_000)]}
    assert costly_requests.send(served.address, rpc.ATTACH, name="a", incarnation="1", resume=seal)
    first = client.get("a")
    client.exited(first, 1)
    served.stop()
    searched = []
    monkeypatch.setattr(old_secrets, "_search_of", searched.append)
    served.start()
    for _ in range(2):  # While it is listed, and then from the history.
        assert client.history("a") and client.get("a", revision=first.revision).declarations
        costly_requests.send(served.address, rpc.ATTACH, name="a", incarnation="2")
    assert searched == []
