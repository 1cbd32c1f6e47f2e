"""Real engines attach with the plugin on a volume, as the examples' init container puts it."""

import subprocess
import venv
from pathlib import Path

import pytest

from tests.commands import launchlink
from tests.engines import harness

WHERE = "import grpc, google.protobuf, launchlink as l; print(grpc.__file__, l.__file__)"


def without_launchlink(python, folder):
    """A Python that has all other packages of this one."""
    venv.create(folder, symlinks=True)
    packages = next(folder.glob("lib/*/site-packages"))
    for item in next(Path(python).parents[1].glob("lib/*/site-packages")).iterdir():
        if "launchlink" not in item.name:
            (packages / item.name).symlink_to(item)
    return folder / "bin" / "python"


@pytest.mark.parametrize("kind", ["sglang", "vllm"])
def test_it_attaches(kind, client, folder):
    port, volume = harness.free_port(), folder / "volume"
    if kind == "sglang":
        command, env = harness.server(port), harness.environment(harness.VERSIONS[-1], folder)
    else:
        command = harness.vllm_server(port)
        env = harness.vllm_environment(harness.VLLM_VERSIONS[-1], folder)
    command[0] = without_launchlink(command[0], folder / "image")
    env["PYTHONPATH"] = env["PYTHONPATH"].replace(str(harness.ROOT / "sdk"), str(volume))
    assert subprocess.run([command[0], "-c", "import launchlink"], env=env).returncode

    launchlink("copy-plugin", volume)
    grpc, ours = subprocess.check_output([command[0], "-c", WHERE], env=env, text=True).split()
    assert (grpc.startswith(str(volume)), ours.startswith(str(volume))) == (False, True)
    env |= {"LAUNCHLINK_ENGINE": "a", "LAUNCHLINK_MODE": "observe"}
    with harness.running(command, env, folder / "log"):
        view = client.ready("a", timeout=harness.BOOT)
    assert (view.kind, view.notices, view.kv.page_size) == (kind, (), view["page_size"])
