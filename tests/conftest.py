import os
import secrets
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

from launchlink import Client
from launchlink.cli import COMMANDS
from tests import preloading
from tests.support import Served

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_configure(config):
    config.addinivalue_line("markers", "long: left out of `make test`, and run by `make test-all`")
    config.addinivalue_line("markers", "lowest: long, and yet run on the lowest dependencies")
    preloading.enable()
    env = preloading.settings(os.environ)
    used = {"drawing", "files", *(home.partition(":")[0] for home in COMMANDS.values())}
    modules = [f"launchlink.cli.{module}" for module in sorted(used)]
    command = preloading.Template(sys.executable, modules, env, only="launchlink")
    os.environ.update(command.variable())


@pytest.hookimpl(tryfirst=True)  # Before `-m` selects.
def pytest_collection_modifyitems(items):
    # The long ones first, so that no worker is left alone with one at the end.
    items.sort(key=lambda item: not item.get_closest_marker("long"))
    for item in items:
        if hasattr(item, "callspec") and "etcd" in item.callspec.id.split("-"):
            item.add_marker(pytest.mark.long)  # It repeats a test on SQLite.


@pytest.fixture
def folder():
    """Short, unlike tmp_path: a socket's path has at most 107 bytes."""
    with tempfile.TemporaryDirectory(prefix="ll-") as path:
        yield Path(path)


@pytest.fixture(autouse=True)
def private_environment(folder, monkeypatch):
    """No test meets the socket, store or settings of the person who runs it."""
    for variable in [name for name in os.environ if name.startswith("LAUNCHLINK_")]:
        monkeypatch.delenv(variable)
    for variable in ("XDG_RUNTIME_DIR", "XDG_STATE_HOME"):
        monkeypatch.setenv(variable, str(folder))


@pytest.fixture
def served(folder):
    with Served(folder) as service:
        yield service


@pytest.fixture
def client(served, monkeypatch):
    monkeypatch.setenv("LAUNCHLINK_ADDRESS", served.address)
    with Client(served.address) as opened:
        yield opened


@pytest.fixture(scope="session")
def shared_etcd(tmp_path_factory):
    from tests.etcd import Etcd  # Not every environment has its client.

    with Etcd(tmp_path_factory.mktemp("etcd")) as cluster:
        yield cluster


@pytest.fixture
def etcd_url(shared_etcd):
    return f"{shared_etcd.url}/{secrets.token_hex(4)}"
