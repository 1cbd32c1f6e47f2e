import os
import re
import subprocess
from datetime import datetime

import grpc
import pytest
import trustme

from launchlink import AsyncClient, Client, Credentials, InvalidInput, Unreachable
from launchlink.service import Security, Service, ServiceThread
from launchlink.testing import ScriptedEngine
from tests.etcd import Etcd
from tests.support import PATIENCE, ROOT, process, service_process, tool, until, watching

TOKEN = "0123456789abcdef"


def serve(folder, *options):
    files = ["--tls-cert", folder / "server.pem", "--tls-key", folder / "server.key"]
    return service_process(folder, *files, *options, listen="127.0.0.1:0")


def showing(folder, name, ca):
    return Credentials(ca=ca, cert=folder / f"{name}.pem", key=folder / f"{name}.key")


def engine_at(service, folder):
    files = {"CA": "ca.pem", "CERT": "client.pem", "KEY": "client.key"}
    env = {f"LAUNCHLINK_TLS_{key}": str(folder / file) for key, file in files.items()}
    return ScriptedEngine({**env, "LAUNCHLINK_ADDRESS": service.address, "LAUNCHLINK_ENGINE": "a"})


async def test_mutual_tls_lets_in_only_those_that_the_authority_signed(folder, issue):
    ca, other = issue("ca", "server", "client"), issue("other", "stranger")
    with serve(folder, "--tls-client-ca", ca) as service:
        async with AsyncClient(
            service.address, credentials=showing(folder, "client", ca)
        ) as client:
            await client.declare("a", source="s")
        until(lambda: any('declared caller="client"' in line for line in service.log))
        for credentials in (
            Credentials(),
            Credentials(ca=ca),
            showing(folder, "stranger", ca),
            showing(folder, "client", other),
        ):
            refused = Client(service.address, credentials=credentials, timeout=0.3)
            with refused, pytest.raises(Unreachable, match="LAUNCHLINK_TLS"):
                refused.list()


def test_a_failed_handshake_names_its_cause(folder, issue):
    ca, other = issue("ca", "server"), issue("other")
    elsewhere = trustme.CA()
    with serve(folder, "--tls-client-ca", ca) as service:
        client = Client(service.address, credentials=Credentials(ca=other), timeout=0.1)
        with client, pytest.raises(Unreachable, match="not from the authority"):
            client.list()
    elsewhere.cert_pem.write_to_path(ca)
    leaf = elsewhere.issue_cert("elsewhere")
    for ending in ("pem", "key"):
        leaf.private_key_and_cert_chain_pem.write_to_path(folder / f"server.{ending}")
    with serve(folder, "--tls-client-ca", ca) as service:
        client = Client(service.address, credentials=showing(folder, "server", ca), timeout=0.1)
        with client, pytest.raises(Unreachable, match="for another host"):
            client.list()


def test_certificates_rotate_with_no_restart(folder, issue):
    ca = issue("ca", "server", "client")
    old = {name: (folder / name).read_bytes() for name in ("client.pem", "client.key")}
    with serve(folder, "--tls-client-ca", ca) as service, engine_at(service, folder) as engine:
        engine.ready()
        issue("ca", "server", "client")
        until(lambda: any('reloaded what="TLS"' in line for line in service.log))
        with watching(service.address, credentials=showing(folder, "client", ca)) as next_view:
            engine.standby()
            next_view(lambda view: view.phase == "standby")
        for name, content in old.items():
            (folder / name).write_bytes(content)
        with (
            Client(service.address, credentials=showing(folder, "client", ca), timeout=0.3) as late,
            pytest.raises(Unreachable),
        ):
            late.list()


@pytest.mark.parametrize(
    ("dates", "cause"),
    [
        ({"not_after": datetime(2020, 1, 1)}, "expired"),
        ({"not_before": datetime(2999, 1, 1)}, "yet"),
    ],
)
def test_a_certificate_that_is_out_of_date_does_not_replace_a_good_one(folder, dates, cause):
    def install(**dates):
        leaf = authority.issue_cert("127.0.0.1", **dates)
        for ending in ("pem", "key"):
            leaf.private_key_and_cert_chain_pem.write_to_path(folder / f"server.{ending}")

    authority = trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    (folder / "tokens").write_text(f"me reader * {TOKEN}")
    install()
    with serve(folder, "--tokens", folder / "tokens") as service:
        install(**dates)
        said = until(lambda: [line for line in service.log if "reloaded" in line])
        credentials = Credentials(ca=folder / "ca.pem", token=TOKEN)
        with Client(service.address, credentials=credentials) as client:
            assert client.list() == []
    assert "not-reloaded" in said[0] and cause in said[0]
    with pytest.raises(AssertionError, match=cause), serve(folder, "--tokens", folder / "tokens"):
        pass


def test_a_client_takes_up_new_files_when_it_reconnects(folder, issue):
    ca = issue("ca", "server", "client")
    security = Security(cert=folder / "server.pem", key=folder / "server.key", client_ca=ca)
    service = Service("127.0.0.1:0", folder / "store.db", security=security)
    with ServiceThread(service):
        client = Client(service.address, credentials=showing(folder, "client", ca))
        client.declare("a", source="s")
    issue("ca", "server", "client")
    with ServiceThread(service), client:
        assert len(client.declarations()) == 1


def test_a_key_of_another_certificate_is_refused_at_start(folder, issue):
    ca = issue("ca", "server", "client")
    security = Security(cert=folder / "server.pem", key=folder / "client.key", client_ca=ca)
    with pytest.raises(InvalidInput, match="belongs together"):
        ServiceThread(Service("127.0.0.1:0", folder / "store.db", security=security)).__enter__()
    assert not (folder / "store.db").exists()


def test_etcd_is_reached_over_mutual_tls(folder, issue):
    ca = issue("ca", "server", "client")
    pems = [(folder / name).read_bytes() for name in ("ca.pem", "client.key", "client.pem")]
    flags = [f"--cert-file={folder}/server.pem", f"--key-file={folder}/server.key"]
    flags += ["--client-cert-auth", f"--trusted-ca-file={ca}"]
    files = [
        "--etcd-ca",
        ca,
        "--etcd-cert",
        folder / "client.pem",
        "--etcd-key",
        folder / "client.key",
    ]
    with (
        Etcd(folder, flags=flags, credentials=grpc.ssl_channel_credentials(*pems)) as etcd,
        service_process(folder, *files, store=etcd.url) as service,
        Client(service.address) as client,
    ):
        client.declare("a", source="s")
        assert etcd.call("KV", "Range", key=b"/launchlink/declarations/a s").count == 1


def test_grpcurl_declares_and_watches_as_the_protocol_page_says(folder, issue):
    path = f"{os.path.dirname(tool('grpcurl'))}:{os.environ['PATH']}"
    ca = issue("ca", "server")
    (folder / "tokens").write_text(f"me launcher,engine prod {TOKEN}")
    (folder / "token").write_text(TOKEN)
    setup, declare, watch = re.findall(
        "```sh\n(.*?)```", (ROOT / "docs/protocol.md").read_text(), re.S
    )
    with serve(folder, "--tokens", folder / "tokens") as service:
        setup = setup.replace("launchlink.example.com:7070", service.address)
        options = {"cwd": folder, "env": {**os.environ, "PATH": path}}
        subprocess.run(["sh", "-ec", setup + declare], **options, check=True, timeout=PATIENCE)
        env = {
            "ADDRESS": service.address,
            "ENGINE": "prod/decode/0",
            "TOKEN": TOKEN,
            "TLS_CA": str(ca),
        }
        with (
            process(["sh", "-ec", f"{setup}exec {watch}"], **options) as watcher,
            ScriptedEngine({f"LAUNCHLINK_{key}": value for key, value in env.items()}) as engine,
        ):
            assert any('"synced"' in line for line in watcher.stdout)
            engine.ready()
            assert any(re.search(r"event_?block_?size\W+64", line, re.I) for line in watcher.stdout)
