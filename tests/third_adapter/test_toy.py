"""An adapter written from docs/own-engine.md, outside the package, needs no change to it."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from typing import ClassVar

import pytest

from launchlink import KvDescription, require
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
