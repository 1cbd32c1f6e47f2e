import collections
import contextlib
import functools
import os
import sys
from unittest import mock

import pytest

from tests.engines import harness, releases
from tests.engines.models import write_models
from tests.engines.shapes import command_line

# The fixtures that are slow to start, each with the parameter that tells its instances apart.
SHARED = {
    "shared_resolver": "version",
    "driver": "release",
    "trial": "trial",
    "real": "real",
    "plans": None,
    "workplace": None,
}


def pytest_configure(config):
    config.addinivalue_line("markers", "sampled_on(*versions): the others need EVERY_RELEASE")


def pytest_collection_modifyitems(items):
    for item in items:
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        # One worker gets all the tests of an instance, so that it is started once.
        if fixture := next((name for name in SHARED if name in item.fixturenames), None):
            instance = parameters.get(SHARED[fixture], item.path.stem)
            item.add_marker(pytest.mark.xdist_group(f"{fixture}-{instance}"))
        sample = item.get_closest_marker("sampled_on")
        version = parameters.get("version") or parameters.get("release")
        if sample and version not in sample.args and not releases.EVERY:
            item.add_marker(pytest.mark.skip("`make test-releases` runs it on this version"))


@pytest.fixture(params=harness.VERSIONS)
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
        resolve.ask = ask
        yield resolve


@pytest.fixture(scope="session")
def shared_resolver(tmp_path_factory):
    """Starts each once, in whatever order the tests ask for their versions."""
    outside_any_test = dict(os.environ)
    with contextlib.ExitStack() as running:

        @functools.cache
        def shared(version, **env):
            folder = tmp_path_factory.mktemp("resolver")
            with mock.patch.dict(os.environ, outside_any_test, clear=True):
                return running.enter_context(resolver(version, folder, **env))

        yield shared


@pytest.fixture
def with_plugin(version, shared_resolver):
    return shared_resolver(version, LAUNCHLINK_ENGINE="unset")


@pytest.fixture
def without_plugin(version, shared_resolver):
    return shared_resolver(version)


@pytest.fixture
def plan(version, models, without_plugin):
    """The JSON view of a plan for one of the models, given flags as one string."""

    def plan(gpu, model, flags="", **more):
        return without_plugin.plan(gpu, command_line(version, models[model], flags), **more)

    return plan


@pytest.fixture(scope="module", params=harness.VLLM_VERSIONS)
def release(request):
    return request.param


@pytest.fixture(scope="module")
def driver(release, tmp_path_factory):
    folder = tmp_path_factory.mktemp("vllm")
    env = {**harness.vllm_environment(release, folder), "LAUNCHLINK_ENGINE": "unset"}
    with harness.answering(harness.VLLM_DRIVER, env, folder / "log") as ask:
        yield ask


@pytest.fixture
def resolve(driver, client):
    """Declares, and has vLLM build its config. Gives the view, and what vLLM itself holds."""

    def resolve(*wants, name="engine", arguments=None, env=None, **options):
        launch = client.declare(name, *wants, source="launcher")
        arguments = {**harness.VLLM_ARGUMENTS, **(arguments or {})}
        real = driver(
            do="resolve", env={**launch.env, **(env or {})}, arguments=arguments, **options
        )
        return client.get(name), real

    return resolve


@pytest.fixture
def boot(client, models, with_plugin):
    """Declares, and resolves up to publish. Gives the view, and what SGLang itself holds."""

    def boot(*wants, flags="", model="llama", gpu="h100", env=None, stand_ins=()):
        # With force, the engine judges a second declaration too, and not the service.
        launch = client.declare("engine", *wants, source="launcher", force=True)
        words = flags.split() if isinstance(flags, str) else flags
        words = ["--model-path", models[model], *words]
        real = with_plugin(gpu, words, {**launch.env, **(env or {})}, stand_ins)
        return client.get("engine"), real

    return boot


def pytest_terminal_summary(terminalreporter):
    """The sweep's counts."""
    counts = collections.defaultdict(collections.Counter)
    for report in (r for kind in ("passed", "failed") for r in terminalreporter.getreports(kind)):
        counts[report.nodeid.partition("[")[0]].update(dict(report.user_properties))
    for test, outcomes in counts.items():
        if outcomes:
            terminalreporter.line(f"{test}: {outcomes.total()} declarations, {dict(outcomes)}")
