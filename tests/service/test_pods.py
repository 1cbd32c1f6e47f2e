"""What a pod's token can take, on both stores.

The test signs the tokens, and the service has their key from its last start. So no API server
runs here; tests/test_kubernetes.py has the real one's tokens.
"""

import json
import os
import time
from concurrent.futures import ThreadPoolExecutor

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec

from launchlink import AccessDenied, Client, Credentials, OverQuota
from launchlink.model.errors import Replaced
from launchlink.service import Security
from launchlink.wire import rpc
from launchlink.wire.address import state_folder
from tests.support import Served, call, until

KEY = ec.generate_private_key(ec.SECP256R1())
DETACHED = {"phase": "PHASE_STANDBY", "detached": True}
READY = {"phase": "PHASE_READY"}


def token(namespace, pod, account="default"):
    bound = {"namespace": namespace, "serviceaccount": {"name": account}, "pod": {"name": pod}}
    claims = {"aud": "launchlink", "exp": time.time() + 600, "kubernetes.io": bound}
    return jwt.encode(claims, KEY, "ES256", {"kid": "one"})


@pytest.fixture
def lease():
    return 600


@pytest.fixture(params=["sqlite", "etcd"])
def served(request, folder, monkeypatch, lease):
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    key = jwt.algorithms.ECAlgorithm.to_jwk(KEY.public_key(), as_dict=True) | {"kid": "one"}
    state_folder().mkdir(parents=True, exist_ok=True)
    (state_folder() / "launchlink-keys.json").write_text(json.dumps({"keys": [key]}))
    (folder / "accounts").write_text(
        "*/* engine {namespace}\n*/shared engine prod\nops/admin launcher *"
    )
    security = Security(accounts=folder / "accounts", kubernetes=folder / "none")
    etcd = request.getfixturevalue("etcd_url") if request.param == "etcd" else None
    with Served(folder, etcd, security=security, capacity=8, lease=lease) as service:
        yield service


@pytest.fixture
def live(served):
    credentials = Credentials(token=token("ops", "pod", "admin"))
    with Client(served.address, credentials=credentials) as admin:
        yield lambda: [(v.name, v.phase) for v in admin.list(summary=True) if v.phase.live]


def engine(served, name, account="default"):
    """A function that makes a call as that engine."""
    bearer = token(name.partition("/")[0], name.rpartition("/")[2], account)
    return lambda method, **fields: call(
        served.address, method, bearer, name=name, incarnation="one", **fields
    )


def test_detaching_does_not_give_a_pod_more_names(served, live):
    engines = [engine(served, f"prod/{number}/pod") for number in range(50)]
    for each in engines:
        each(rpc.ATTACH)
        each(rpc.REPORT, sequence=1, state=DETACHED)
    for each in engines[:-1]:
        with pytest.raises(Replaced):
            each(rpc.REPORT, sequence=2, state=READY)
    engines[-1](rpc.REPORT, sequence=2, state=READY)
    assert live() == [("prod/49/pod", "ready")]


@pytest.mark.parametrize("lease", [0.3])
def test_nor_does_being_lost(served, live):
    first, second = engine(served, "prod/a/pod"), engine(served, "prod/b/pod")
    first(rpc.ATTACH)

    def takes_the_second():
        try:
            second(rpc.ATTACH)
            return second(rpc.REPORT, sequence=1, state=DETACHED)  # Then its lease lasts.
        except AccessDenied:
            return False

    until(takes_the_second)
    with pytest.raises(AccessDenied, match="one name"):
        first(rpc.REPORT, sequence=1, state=READY)
    assert live() == [("prod/b/pod", "standby")]


def test_nor_does_attaching_at_once(served, live):
    with ThreadPoolExecutor(30) as pool:
        tries = [pool.submit(engine(served, f"prod/{n}/pod"), rpc.ATTACH) for n in range(30)]
    assert sum(isinstance(each.exception(), AccessDenied) for each in tries) == 29
    assert len(live()) == 1


def test_all_pods_and_accounts_of_a_namespace_have_one_share(served):
    def boot(namespace, number):
        each = engine(served, f"{namespace}/pod-{number}", account=f"account-{number}")
        fields = {"fields": {"x": {"raw": {"text_value": os.urandom(500_000).hex()}}}}
        each(rpc.ATTACH)
        each(rpc.REPORT, sequence=1, state=READY, resolution=fields)

    with pytest.raises(OverQuota, match=r"the namespace greedy keeps .* share of 3\.00 MiB"):
        for number in range(8):
            boot("greedy", number)
    boot("modest", 0)


def test_a_pod_of_another_namespace_may_have_the_same_name(served, live):
    for namespace, state in (("a", DETACHED), ("b", READY), ("c", READY)):
        bearer = token(namespace, "worker-0", "shared")
        engine = {"name": f"prod/{namespace}/worker-0", "incarnation": "one"}
        call(served.address, rpc.ATTACH, bearer, **engine)
        call(served.address, rpc.REPORT, bearer, **engine, sequence=1, state=state)
    assert [phase for _, phase in live()] == ["standby", "ready", "ready"]
