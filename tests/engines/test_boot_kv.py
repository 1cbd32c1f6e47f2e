"""Several ranks, several nodes and changes at run time, on whole boots."""

import contextlib
import shutil
import subprocess
import urllib.error

import pytest
from packaging.version import Version

from launchlink import ForwardPassMetrics, require
from tests.engines import harness
from tests.engines.harness import BOOT, first_message, fresh_tokens, generate, post, running
from tests.support import LAUNCHLINK, until


@pytest.mark.sampled_on(harness.VERSIONS[-1])
def test_two_ranks_and_the_changes_that_follow(version, client, folder):
    port, base = harness.free_port(), harness.free_port(2)
    # Before 0.5.22, SGLang binds only a wildcard, and offsets only a TCP port.
    config = {"publisher": "zmq", "endpoint": f"tcp://*:{base}"}
    if Version(version) >= Version("0.5.22"):
        config |= {"endpoint": f"tcp://127.0.0.1:{base}", "bind": True}
    wants = ForwardPassMetrics(), require(page_size=16, weight_version="1")
    launch = client.declare("dp", *wants, source="test")
    env = {**harness.environment(version, folder), **launch.env, **harness.TWO_RANKS}
    env["LAUNCHLINK_ALLOW"] = "weight_version"
    command = harness.server(port, dp_size=2, kv_events_config=config, admin_api_key="admin-key")
    with running(command, env, folder / "log"):
        view = launch.ready(timeout=BOOT)
        assert [s.endpoint for s in view.kv.sources] == [
            f"tcp://127.0.0.1:{base + r}" for r in (0, 1)
        ]
        assert (view.capacity.dp_size, view.kv.total_blocks) == (2, 128)

        def stir():
            for _ in range(2):  # They take turns.
                generate(port, fresh_tokens(40))

        for source, metrics in zip(view.kv.sources, view.metrics, strict=True):
            assert first_message(source.endpoint, stir, wanted=harness.stored_block_sizes) == {16}
            assert first_message(metrics.endpoint, stir)["dp_rank"] == metrics.dp_rank

        check = [*LAUNCHLINK, "check", "dp", "--address", client.address, "--events"]
        with subprocess.Popen([*check, "--block-size", "16"]) as checking:
            while checking.poll() is None:
                stir()
        assert checking.returncode == 0

        def admin(path, **body):
            return post(port, path, body, "admin-key")

        def view_with(key, value):
            return until(lambda: (now := client.get("dp"))[key] == value and now)

        admin("/update_weight_version", new_version="1.10")
        updated = view_with("weight_version", "1.10")
        assert updated.revision > view.revision
        assert updated.incarnation == view.incarnation
        assert updated.explain("weight_version").receipts[0].by.endswith(".weight_version")

        # Only the schedulers hear of this one.
        admin("/set_internal_state", server_args={"pp_max_micro_batch_size": 3})
        explained = view_with("pp_max_micro_batch_size", 3).explain("pp_max_micro_batch_size")
        assert explained.source == "update_server_args"

        shutil.copytree(harness.MODEL, folder / "new")
        harness.until_idle(port, "admin-key")
        admin("/update_weights_from_disk", model_path=str(folder / "new"), weight_version="2")
        view_with("served_model_name", str(folder / "new"))  # The schedulers report before this.
        updated = view_with("weight_version", "2")
        assert updated["model_path"] == updated["served_model_name"] == str(folder / "new")
        assert updated.raw["model_path"] == str(harness.MODEL)

        (folder / "empty").mkdir()
        with pytest.raises(urllib.error.HTTPError):
            admin("/update_weights_from_disk", model_path=str(folder / "empty"), weight_version="3")
        admin("/update_weight_version", new_version="4")
        history = repr(view_with("weight_version", "4").history)
        assert "empty" not in history
        assert "'3'" not in history


def test_a_follower_node_is_ready_and_has_no_source(client, folder):
    """Pipeline stages, since this model's nine attention heads do not divide between two nodes."""
    launch = client.declare("nodes", require(page_size=16), source="test")
    shared = {"skip_server_warmup": True}  # On a CPU, a pipeline cannot run this model.
    shared |= {"pp_size": 2, "nnodes": 2, "dist_init_addr": f"127.0.0.1:{harness.free_port(10)}"}
    with contextlib.ExitStack() as nodes:
        for rank in (0, 1):
            events = {"publisher": "zmq", "endpoint": f"ipc://{folder}/kv{rank}"}
            command = harness.server(
                harness.free_port(), **shared, node_rank=rank, kv_events_config=events
            )
            env = {**harness.environment("1.0.1", folder), **launch.env, **harness.TWO_RANKS}
            env["LAUNCHLINK_ENGINE"] = f"nodes/{rank}"
            nodes.enter_context(running(command, env, folder / f"log{rank}"))
        leader, follower = launch.ready_under(2, timeout=BOOT)
        checked = subprocess.run([*LAUNCHLINK, "check", "nodes", "--address", client.address])
    assert (len(leader.kv.sources), follower.kv.sources) == (1, ())
    assert leader.kv.page_size == follower.kv.page_size == 16
    assert checked.returncode == 0
