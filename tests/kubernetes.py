"""A real API server on loopback, and a stand-in for the kubelet, which cannot run here."""

import base64
import contextlib
import json
import re
import socket
import subprocess
from types import SimpleNamespace

import trustme
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.etcd import Etcd
from tests.support import tool, until

_ADMIN = "admin-token-of-this-test"


class Cluster:
    def __init__(self, folder):
        self.folder = folder
        self.key = rsa.generate_private_key(65537, 2048)
        pem = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
        (folder / "sa.key").write_bytes(self.key.private_bytes(*pem, serialization.NoEncryption()))
        (folder / "tokens.csv").write_text(f"{_ADMIN},admin,1,system:masters\n")
        authority = trustme.CA()
        authority.cert_pem.write_to_path(folder / "ca.crt")
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(
            folder / "pem"
        )
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        server = {"server": f"https://127.0.0.1:{self.port}", "certificate-authority": "ca.crt"}
        config = {
            "current-context": "test",
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": "test", "user": {"token": _ADMIN}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        }
        (folder / "kubeconfig").write_text(
            json.dumps({"apiVersion": "v1", "kind": "Config", **config})
        )

    def __enter__(self):
        folder, self._running = self.folder, contextlib.ExitStack()
        with self._running as stack:
            etcd = stack.enter_context(Etcd(folder))
            flags = {
                "etcd-servers": etcd.url.replace("etcd://", "http://"),
                "bind-address": "127.0.0.1",
                "advertise-address": "127.0.0.1",
                "secure-port": self.port,
                "endpoint-reconciler-type": "none",
                "service-cluster-ip-range": "10.96.0.0/24",
                "authorization-mode": "RBAC",
                "token-auth-file": folder / "tokens.csv",
                "service-account-issuer": "https://cluster.invalid",
                **dict.fromkeys(["tls-cert-file", "tls-private-key-file"], folder / "pem"),
                "service-account-key-file": folder / "sa.key",
                "service-account-signing-key-file": folder / "sa.key",
            }
            command = [tool("kube-apiserver"), *(f"--{k}={v}" for k, v in flags.items())]
            log = stack.enter_context(open(folder / "log", "w"))
            self.server = stack.enter_context(subprocess.Popen(command, stdout=log, stderr=log))
            stack.callback(self.server.kill)
            roles = "get", "clusterrolebinding", "system:service-account-issuer-discovery"
            until(lambda: self.run("kubectl", *roles, check=False).returncode == 0, 100)
            self._running = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._running.close()

    def run(self, program, *arguments, check=True, **options):
        env = {"KUBECONFIG": str(self.folder / "kubeconfig"), "HOME": str(self.folder)}
        command = [tool(program), *map(str, arguments)]
        ran = subprocess.run(command, env=env, capture_output=True, text=True, **options)
        assert not (check and ran.returncode), ran.stderr
        return ran

    def get(self, namespace, kind, name):
        return json.loads(self.run("kubectl", "get", "-n", namespace, kind, name, "-ojson").stdout)

    def add_namespace(self, name):
        """With the two objects that the controller manager would add."""
        self.run("kubectl", "create", "namespace", name)
        self.run("kubectl", "create", "-n", name, "serviceaccount", "default")
        authority = f"--from-file={self.folder / 'ca.crt'}"
        self.run("kubectl", "create", "-n", name, "configmap", "kube-root-ca.crt", authority)

    def token(self, namespace, account, pod=None, audience="launchlink"):
        flags = [f"--audience={audience}"] * bool(audience)
        flags += ["--bound-object-kind=Pod", f"--bound-object-name={pod}"] * bool(pod)
        return self.run(
            "kubectl", "create", "token", "-n", namespace, account, *flags
        ).stdout.strip()

    def start_pod(self, namespace, name, spec):
        """Creates the pod, and fills its volumes. Gives its first container's arguments and
        variables, with each mount's path moved into a folder of the pod's own."""
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}
        self.run(
            "kubectl", "create", "-n", namespace, "--validate=strict", "-f-", input=json.dumps(pod)
        )
        root, container = self.folder / namespace / name, spec["containers"][0]
        mounts = {mount["name"]: mount["mountPath"] for mount in container["volumeMounts"]}
        for volume in spec["volumes"]:
            (place := root / mounts[volume["name"]][1:]).mkdir(parents=True)
            for source in volume.get("projected", {"sources": [volume]})["sources"]:
                for file, text in self._files(namespace, name, spec, source).items():
                    (place / file).write_text(text)
        env = {}
        for bundle in container["envFrom"]:
            env |= self.get(namespace, "configmap", bundle["configMapRef"]["name"])["data"]
        fields = {"metadata.name": name, "metadata.namespace": namespace}
        for entry in container["env"]:
            env[entry["name"]] = (
                entry.get("value") or fields[entry["valueFrom"]["fieldRef"]["fieldPath"]]
            )

        def moved(text):
            return re.sub("|".join(mounts.values()), lambda path: f"{root}{path[0]}", text)

        env = {key: moved(value) for key, value in env.items()}
        env |= {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": str(self.port)}
        return SimpleNamespace(args=list(map(moved, container["args"])), env=env, root=root)

    def _files(self, namespace, pod, spec, source):
        if token := source.get("serviceAccountToken"):
            account = spec.get("serviceAccountName", "default")
            return {token["path"]: self.token(namespace, account, pod, token.get("audience"))}
        if secret := source.get("secret"):
            data = self.get(namespace, "secret", secret["secretName"])["data"]
            return {file: base64.b64decode(text).decode() for file, text in data.items()}
        if config := source.get("configMap"):
            return self.get(namespace, "configmap", config["name"])["data"]
        return {}
