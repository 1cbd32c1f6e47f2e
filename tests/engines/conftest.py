import contextlib
import sys

import pytest

from tests.engines import harness
from tests.engines.models import write_models
from tests.engines.shapes import command_line


@pytest.fixture(scope="session", params=harness.VERSIONS)
def version(request):
    return request.param


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    return write_models(tmp_path_factory.mktemp("models"))


@contextlib.contextmanager
def resolver(version, folder, **env):
    env = {**harness.environment(version, folder), **env}
    with harness.answering(
        [sys.executable, "-m", "tests.engines.resolver"], env, folder / "log"
    ) as ask:

        def resolve(gpu, flags, env=None, stand_ins=(), overrides=()):
            path = [str(harness.HERE / "stand_ins" / name) for name in stand_ins]
            return ask(
                do="resolve", gpu=gpu, flags=flags, env=env or {}, path=path, overrides=overrides
            )

        resolve.plan = lambda gpu, flags, **more: ask(do="plan", gpu=gpu, flags=flags, **more)
        yield resolve


@pytest.fixture(scope="session")
def with_plugin(version, tmp_path_factory):
    with resolver(version, tmp_path_factory.mktemp("with"), LAUNCHLINK_ENGINE="unset") as resolve:
        yield resolve


@pytest.fixture(scope="session")
def without_plugin(version, tmp_path_factory):
    with resolver(version, tmp_path_factory.mktemp("without")) as resolve:
        yield resolve


@pytest.fixture
def plan(version, models, without_plugin):
    """The JSON view of a plan for one of the models, given flags as one string."""

    def plan(gpu, model, flags="", **more):
        return without_plugin.plan(gpu, command_line(version, models[model], flags), **more)

    return plan
