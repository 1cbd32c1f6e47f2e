"""A real nginx on loopback, with the configuration that the docs give."""

import contextlib
import re
import socket

import trustme

from tests.etcd import free_port
from tests.support import ROOT, process, tool, until

# One process, which writes only in its folder.
_AROUND = """
daemon off;
user root root;  # Ignored unless it is root already. Not every host has the group "nobody".
master_process off;
pid nginx.pid;
events {{}}
http {{
    log_format calls $uri;
    access_log calls.log calls;
    client_body_temp_path .;
    proxy_temp_path .;
    fastcgi_temp_path .;
    scgi_temp_path .;
    uwsgi_temp_path .;
    {server}
}}
"""


@contextlib.contextmanager
def nginx(folder, upstream):
    """A process with its `address`, the file `ca` by which to trust it, and `ended_calls()`."""
    authority, port = trustme.CA(), free_port()
    leaf = authority.issue_cert("127.0.0.1")
    authority.cert_pem.write_to_path(folder / "ca.pem")
    leaf.cert_chain_pems[0].write_to_path(folder / "service.pem")
    leaf.private_key_pem.write_to_path(folder / "service.key")
    (server,) = re.findall("```nginx\n(.*?)```", (ROOT / "docs/kubernetes.md").read_text(), re.S)
    server = server.replace("127.0.0.1:7070", upstream)
    server = re.sub(r"listen \d+", f"listen 127.0.0.1:{port}", server)
    (configuration := folder / "nginx.conf").write_text(_AROUND.format(server=server))

    def listens():
        assert started.poll() is None, started.stderr.read()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with process([tool("nginx"), "-p", folder, "-c", configuration, "-e", "stderr"]) as started:
        until(listens)
        started.address, started.ca = f"127.0.0.1:{port}", folder / "ca.pem"
        started.ended_calls = lambda: re.findall(r"\w+$", (folder / "calls.log").read_text(), re.M)
        yield started
