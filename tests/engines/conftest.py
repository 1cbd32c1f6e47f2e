import contextlib
import json
import subprocess
import sys

import pytest

from tests.engines import harness
from tests.engines.models import write_models


@pytest.fixture(scope="session", params=harness.VERSIONS)
def version(request):
    return request.param


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    return write_models(tmp_path_factory.mktemp("models"))


@contextlib.contextmanager
def resolver(version, folder, **env):
    env = {**harness.environment(version, folder), **env}
    command = [sys.executable, "-m", "tests.engines.resolver"]
    with (
        open(folder / "log", "w") as log,
        subprocess.Popen(
            command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, text=True
        ) as process,
    ):

        def resolve(gpu, flags, env=None, stand_ins=()):
            path = [str(harness.HERE / "stand_ins" / name) for name in stand_ins]
            request = {"gpu": gpu, "flags": flags, "env": env or {}, "path": path}
            print(json.dumps(request), file=process.stdin, flush=True)
            answer = process.stdout.readline()
            assert answer, (folder / "log").read_text()
            return json.loads(answer)

        resolve.log = folder / "log"
        yield resolve


@pytest.fixture(scope="session")
def with_plugin(version, tmp_path_factory):
    with resolver(version, tmp_path_factory.mktemp("with"), LAUNCHLINK_ENGINE="unset") as resolve:
        yield resolve


@pytest.fixture(scope="session")
def without_plugin(version, tmp_path_factory):
    with resolver(version, tmp_path_factory.mktemp("without")) as resolve:
        yield resolve
