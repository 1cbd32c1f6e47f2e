"""Each supported release has all that the plugin hooks, and resolves with a requirement."""

import re
import sys

import pytest

from launchlink import require
from tests.engines import harness, releases


def hooked_modules(engine, version):
    """Each module of the engine that its adapter names in a string, as it names a hook's target."""
    package, modules = harness.package(version, engine), set()
    for source in (harness.ROOT / "sdk/launchlink/adapters" / engine).glob("*.py"):
        for name in re.findall(rf'"({engine}(?:\.\w+)+)', source.read_text()):
            while not any(
                (package / (name.replace(".", "/") + ending)).exists() for ending in (".py", "/")
            ):
                name = name.rpartition(".")[0]
            modules.add(name)
    return sorted(modules)


@pytest.mark.parametrize(("engine", "release"), releases.SUPPORTED)
def test_every_hook_has_its_target_and_a_requirement_holds(engine, release, client, models, folder):
    launch = client.declare("engine", require(page_size=32), source="test")
    if engine == "sglang":
        driver = [sys.executable, "-m", "tests.engines.resolver"]
        env, core = harness.environment(release, folder), "sglang.srt.managers.scheduler"
        flags = ["--model-path", models["llama"]]
        request = {"gpu": "h100", "flags": flags, "env": {}, "path": [], "overrides": []}
    else:
        driver = harness.VLLM_DRIVER
        env, core = harness.vllm_environment(release, folder), "vllm.v1.engine.core"
        request = {"arguments": harness.VLLM_ARGUMENTS}
    modules = hooked_modules(engine, release)
    assert core in modules
    with harness.answering(driver, {**env, **launch.env}, folder / "log") as ask:
        # A module is hooked when it is loaded, and only then does a missing target show.
        assert ask(do="load", modules=modules) == {}
        real = ask(do="resolve", **request)
    assert "error" not in real, real
    held = real["fields"]["page_size"] if engine == "sglang" else real["cache"]["block_size"]
    view = client.get("engine")
    assert (view.kind, view.version, view.notices) == (engine, release, ())
    assert (held, view["page_size"], view.receipts[0].outcome) == (32, 32, "applied")
