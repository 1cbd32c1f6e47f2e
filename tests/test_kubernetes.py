"""The chart, the examples and service-account tokens, against a real API server."""

import contextlib
import os
import re
import signal
import subprocess
import time
from pathlib import Path

import jwt
import pytest
import yaml
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import rsa

from launchlink import (
    AccessDenied,
    Client,
    Credentials,
    InvalidInput,
    Unauthenticated,
    require,
)
from launchlink.client.calls import Call
from launchlink.manifests import read_manifest
from launchlink.manifests.pods import pods_of
from launchlink.service.security.access import Role
from launchlink.service.security.accounts import Account, grant_for, read_accounts
from launchlink.testing import ScriptedEngine
from launchlink.wire import rpc
from tests.kubernetes import Cluster
from tests.support import EXAMPLE_ENGINE, LAUNCHLINK, PATIENCE, ROOT, process, tool, until

CHART = ROOT / "deploy" / "chart"
IMAGE = "--set=image=launchlink:test"
EXAMPLES = sorted((ROOT / "examples" / "kubernetes").iterdir())


def pods_in(example):
    return [pod.spec for pod in pods_of(yaml.safe_load(example.read_text()))]


@contextlib.contextmanager
def serving(pod, port=0):
    """With the chart's arguments and the image's variable, but on loopback."""
    arguments = [word.replace("0.0.0.0:7070", f"127.0.0.1:{port}") for word in pod.args]
    arguments = [word.replace("0.0.0.0:9090", "127.0.0.1:0") for word in arguments]
    env = {**os.environ, **pod.env, "XDG_STATE_HOME": f"{pod.root}/var/lib"}
    with process([*LAUNCHLINK, "serve", *arguments], env=env) as service:
        line = next((line for line in service.stderr if "serving at" in line), "it did not start")
        yield int(re.search(r"127.0.0.1:(\d+)", line)[1])


@pytest.mark.timeout(300)
@pytest.mark.long
def test_a_cluster(tmp_path):
    """It is one test, since the API server takes a quarter of a minute to start."""
    with Cluster(tmp_path) as cluster:
        own, engines = installs(cluster)
        other_values_install(cluster)
        with contextlib.ExitStack() as service:
            port = service.enter_context(serving(own))
            address = {"LAUNCHLINK_ADDRESS": f"localhost:{port}"}
            admin = Client(f"localhost:{port}", credentials=Credentials.read(own.env))
            first, second = ({**pod.env, **address} for pod in engines[:2])
            with admin, ScriptedEngine(first) as engine:
                engine.ready()
                view = admin.ready("prod/chat/pod-0", timeout=PATIENCE)
                assert view.mode == "observe"
                refuses_what_it_must(cluster, first)

                an_observer_waits_for_its_name(admin, second)

                cluster.server.send_signal(signal.SIGKILL)
                cluster.server.wait()
                service.close()
                with serving(own, port):
                    admin.declare("prod", require(page_size=8), source="planner")
                    with ScriptedEngine({**second, "LAUNCHLINK_MODE": "enforce"}) as later:
                        later.ready()
                        views = admin.ready_under("prod", 2, timeout=PATIENCE)
                    assert (views[0].incarnation, views[1]["page_size"]) == (view.incarnation, 8)
                    assert "ll/launchlink" in [vars(e).get("caller") for e in admin.history()]

                    (own.root / "etc/launchlink/accounts/accounts").write_text("ll/* launcher *")
                    until(lambda: admin.get(view.name).phase == "lost")


def installs(cluster):
    for namespace in ("ll", "prod", "stranger"):
        cluster.add_namespace(namespace)
    release = ["launchlink", CHART, "--namespace=ll", "--set=namespaces={prod}", IMAGE]
    cluster.run("helm", "install", *release)
    authority = cluster.get("prod", "configmap", "launchlink-ca")["data"]
    cluster.run("helm", "upgrade", *release, "--set=accounts={prod/router reader prod}")
    assert cluster.get("prod", "configmap", "launchlink-ca")["data"] == authority
    spec = cluster.get("ll", "deployment", "launchlink")["spec"]["template"]["spec"]
    own = cluster.start_pod("ll", "service", spec)
    specs = [spec for example in EXAMPLES for spec in pods_in(example)]
    engines = [cluster.start_pod("prod", f"pod-{n}", spec) for n, spec in enumerate(specs)]
    pem = (own.root / "etc/launchlink/tls/tls.crt").read_bytes()
    hosts = x509.load_pem_x509_certificate(pem).extensions.get_extension_for_class(
        x509.SubjectAlternativeName
    )
    dialled = engines[0].env["LAUNCHLINK_ADDRESS"].removesuffix(":7070")
    assert dialled in hosts.value.get_values_for_type(x509.DNSName)
    return own, engines


def an_observer_waits_for_its_name(admin, env):
    """Its token does not let it add a suffix, as other observers do."""
    with ScriptedEngine(env) as holder:
        holder.ready()
        before = admin.ready("prod/chat/pod-1", timeout=PATIENCE)
        with process(EXAMPLE_ENGINE, env=os.environ | env) as next_one:
            assert "name in use" in next_one.stderr.readline()
            holder.stop()
            until(lambda: admin.get(before.name).kind == "example")
            next_one.terminate()
            next_one.wait()


def other_values_install(cluster):
    replicas = ["two", CHART, "--namespace=stranger", "--set=replicas=2", IMAGE]
    assert "needs etcd.url" in cluster.run("helm", "install", *replicas, check=False).stderr
    cluster.run("helm", "install", *replicas, "--set=etcd.url=etcd://etcd,etcd.secret=etcd")
    (container,) = cluster.get("stranger", "deployment", "two")["spec"]["template"]["spec"][
        "containers"
    ]
    assert {"--store=etcd://etcd", "--etcd-key=/etc/launchlink/etcd/tls.key"} < {*container["args"]}
    stray = "--set=accounts={prod/planner launcher prod,staging}"
    assert "three words" in cluster.run("helm", "template", CHART, stray, IMAGE, check=False).stderr
    issued = "--set=certManager.issuerRef.name=mine,certManager.ca=PEM"
    made = yaml.safe_load_all(cluster.run("helm", "template", "a", CHART, issued, IMAGE).stdout)
    assert {each["kind"] for each in made} & {"Secret", "Certificate"} == {"Certificate"}


def refuses_what_it_must(cluster, env):
    def attach(token, name="prod/other/pod-0"):
        credentials = Credentials(token=token, ca=env["LAUNCHLINK_TLS_CA"])
        with Client(env["LAUNCHLINK_ADDRESS"], credentials=credentials) as client:
            request = rpc.ATTACH.request(name=name, incarnation="one")
            client._call(Call(rpc.ATTACH, request, bool))

    def signed(key=cluster.key, kid=None, **changes):
        """The API server makes no token that ends within ten minutes."""
        claims = jwt.decode(real, options={"verify_signature": False}) | changes
        return jwt.encode(
            claims, key, "RS256", {"kid": kid or jwt.get_unverified_header(real)["kid"]}
        )

    real, forger = (
        Path(env["LAUNCHLINK_TOKEN_FILE"]).read_text(),
        rsa.generate_private_key(65537, 2048),
    )
    for error, message, *arguments in [
        (Unauthenticated, "audience", cluster.token("prod", "default", "pod-0", "other")),
        (Unauthenticated, "expired", signed(exp=int(time.time()) - 60)),
        (Unauthenticated, "does not know", signed(forger)),
        (Unauthenticated, "not signed by this cluster", signed(forger, "new")),
        (AccessDenied, "last segment is pod-0", real, "prod/chat/pod-1"),
        (AccessDenied, "last segment is pod-0", real, "prod/pod-0/pod-1"),
        *((AccessDenied, "a pod holds one name", token) for token in (real, signed())),
        (AccessDenied, "covers prod", real, "ll/pod-0"),
        (AccessDenied, "bound to a pod", cluster.token("prod", "default")),
        (AccessDenied, "lacks it", cluster.token("stranger", "default")),
    ]:
        with pytest.raises(error, match=message):
            attach(*arguments)
    engine = Client(env["LAUNCHLINK_ADDRESS"], credentials=Credentials.read(env))
    with engine, pytest.raises(AccessDenied, match="role launcher"):
        engine.declare("prod/chat/pod-0", source="s")


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.name)
def test_an_example_leaves_the_command_alone_and_observes(example):
    with example.open("rb") as file:
        leader, follower = read_manifest([file], "h100")
    assert "launchlink" not in " ".join([*leader.command, *follower.command])
    assert re.search("--nnodes.2.*--node-rank.1", " ".join(follower.command))
    for spec in pods_in(example):
        assert {"name": "LAUNCHLINK_MODE", "value": "observe"} in spec["containers"][0]["env"]


@pytest.mark.parametrize(
    ("values", "printed"),
    [
        ("capacity=2048,resources.limits.memory=4Gi", "--capacity=2048"),
        ("capacity=2Gi", "whole number of MiB"),
        ("capacity=0", "whole number of MiB"),
        ("capacity=2048", "resources.limits.memory must be twice"),
        ("capacity=4096,resources.limits.memory=8Gi", "storage.size must be twice"),
    ],
)
def test_the_chart_takes_only_a_capacity_that_fits(values, printed):
    command = [tool("helm"), "template", CHART, IMAGE, f"--set={values}"]
    rendered = subprocess.run(command, capture_output=True, text=True)
    assert printed in rendered.stdout + rendered.stderr


def test_the_init_container_copies_the_plugin_and_no_other_package(tmp_path):
    (init,) = pods_in(EXAMPLES[0])[0]["initContainers"]
    for _ in range(2):  # It runs again when its pod restarts.
        subprocess.run([*LAUNCHLINK, init["command"][1], tmp_path], check=True)
    assert {path.name.partition("-")[0] for path in tmp_path.iterdir()} == {"launchlink"}


def test_each_line_of_the_accounts_adds_names_for_its_own_roles(tmp_path):
    (file := tmp_path / "accounts").write_text(
        "*/* engine {namespace}  # Each pod.\r\nops/plan* launcher a,b\nops/planner reader c"
    )
    rules, planner = read_accounts(file), Account("ops", "planner", "pod")
    names = {role: grant_for(rules, planner, role).names for role in Role}
    assert names == {"engine": ("ops",), "launcher": ("a", "b"), "reader": ("a", "b", "c")}
    assert grant_for(rules, Account("ops", "other", "pod"), Role.READER) is None
    file.write_text("\nplanner launcher a")
    with pytest.raises(InvalidInput, match="line 2: expected NAMESPACE/ACCOUNT"):
        read_accounts(file)
