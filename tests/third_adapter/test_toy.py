"""An adapter written from docs/own-engine.md, outside the package, needs no change to it."""

import ast
import json
import os
import re
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import ClassVar

import pytest

from launchlink import KvDescription, adapters, require
from launchlink.testing import Conformance
from tests.support import PATIENCE

SITE = Path(__file__).parent / "site"


@pytest.fixture(autouse=True)
def installed(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(SITE), prepend=os.pathsep)


def toy(**flags):
    return [sys.executable, "-c", "import toy; toy.main()", json.dumps(flags)]


def launchlink(*arguments):
    command = [sys.executable, "-m", "launchlink", *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)


@contextmanager
def serving(env, launcher=(), **flags):
    command = [*launcher, *toy(**flags), "--serve"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=os.environ | env, **pipes) as engine:
        yield engine
        engine.communicate(timeout=PATIENCE)  # It may be ready before it has printed.
    assert engine.returncode == 0


class TestConformance(Conformance):
    guarded: ClassVar = {"load_format": "mine"}
    overruled: ClassVar = {"page_size": 7}

    def resolve(self, env, page_size, secret):
        flags = {"page_size": page_size, "api_key": secret}
        command = toy(**{name: value for name, value in flags.items() if value is not None})
        return subprocess.run(command, env=os.environ | env, timeout=PATIENCE).returncode == 0


def test_it_is_ready_with_the_numbers_of_its_worker(client):
    launch = client.declare("toy/0", require(page_size=32), source="test")
    with serving(launch.env):
        view = launch.ready(timeout=PATIENCE)
    assert view.kv == KvDescription(32, 32, 128, "float16")
    assert [receipt.outcome for receipt in view.receipts] == ["applied"]
    assert not view.notices


def test_an_observed_engine_is_described_and_left_alone(client):
    client.declare("toy", require(page_size=32), source="test")
    command = [sys.executable, "-m", "launchlink", "run", "--observe", "--name", "toy/0", "--"]
    with serving({}, command, page_size=15):
        view = client.ready("toy/0", timeout=PATIENCE)
    assert view.kv == KvDescription(16, 16, 256, "float16")
    assert view.mode == "observe"
    assert [(receipt.outcome, receipt.effective) for receipt in view.receipts] == [
        ("overridden", 16)
    ]


def test_diff_uses_its_rules(client):
    for name, flags in {"a": {"port": 1}, "b": {"port": 2, "max_tokens": 64}}.items():
        env = os.environ | {"LAUNCHLINK_ENGINE": name}
        subprocess.run(toy(**flags), env=env, timeout=PATIENCE, check=True)
    shown = launchlink("diff", "a", "b").stdout
    assert "max_tokens" in shown
    assert "port" not in shown


def test_a_view_from_its_url_has_no_secret_and_costs_no_other_engines_key(monkeypatch):
    keys = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            keys.append(key := self.headers["Authorization"])
            info = json.dumps({"toy": "1.0", "config": {"page_size": 8, "api_key": "toy-S3CRET"}})
            self.send_response(401 if self.path == "/info" and not key else 200)
            self.end_headers()
            self.wfile.write(info.encode() if self.path == "/info" else b"<html>")

    monkeypatch.setenv("SGLANG_API_KEY", "sglang-S3CRET")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        refused = launchlink("get", url)
        monkeypatch.setenv("TOY_KEY", "toy-S3CRET")
        view = json.loads(launchlink("get", url, "--json").stdout)
        server.shutdown()
    assert "Put its key in TOY_KEY" in refused.stderr
    assert (view["kind"], view["mode"], view["server"]["url"]) == ("toy", "outside", url)
    assert view["fields"] == {"page_size": 8, "api_key": {"$redacted": True}}
    assert set(keys) == {None, "Bearer toy-S3CRET"}


def test_an_adapter_that_cannot_load_stops_a_declaration_before_it_is_stored(client, folder):
    (info := folder / "old-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: old\nVersion: 1")
    (info / "entry_points.txt").write_text("[launchlink.adapters]\nold = json")
    command = [sys.executable, "-m", "launchlink", "declare", "a", "--fpm", "--json"]
    refused = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert "must name a Support" in refused.stderr and not client.declarations()


def imported_by(folder):
    nodes = (node for file in folder.glob("*.py") for node in ast.walk(ast.parse(file.read_text())))
    return {
        (node.module if isinstance(node, ast.ImportFrom) else alias.name, alias.name)
        for node in nodes
        if isinstance(node, ast.Import | ast.ImportFrom)
        for alias in node.names
    }


def test_it_imports_one_module_of_ours():
    modules = {module for module, _ in imported_by(SITE / "toy_launchlink")}
    assert {name for name in modules if name.startswith("launchlink")} == {"launchlink.adapters"}


def test_type_checkers_see_the_names_that_the_module_has():
    tree = ast.parse(Path(adapters.__file__).read_text())
    typed = {node.asname for node in ast.walk(tree) if isinstance(node, ast.alias) and node.asname}
    assert typed | {"plug_in"} == set(adapters.__all__)


def test_the_guide_names_all_that_an_adapter_can_use_and_offer():
    guide = (Path(__file__).parents[2] / "docs" / "own-engine.md").read_text()
    named = set(re.findall(r"\w+", " ".join(re.findall(r"`[^`]+`", guide.replace("```", "`")))))
    records = "Support Planning Planner Steps Answer Endpoint Pod Rules"
    records += " Input Resolved Facts FieldSpec Hook Plugin Channel"
    members = set()
    for kind in (getattr(adapters, name) for name in records.split()):
        members |= {*vars(kind), *getattr(kind, "__annotations__", ())}
    members -= {"options", "offers", "accept", "shared_part"}  # For launchlink's own use.
    assert {name for name in {*adapters.__all__, *members} if name[0] != "_"} - named == set()
