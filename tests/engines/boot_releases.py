"""Boots each supported release, or those in RELEASES. Only `make test-releases` runs this file."""

import os

import pytest

from launchlink import require
from tests.engines import harness, releases
from tests.engines.harness import BOOT, first_message, fresh_tokens, running

NAMED = [tuple(name.split("==")) for name in os.environ.get("RELEASES", "").split()]


def sglang(release, folder, port, events):
    def answer():
        return len(harness.generate(port, fresh_tokens(100))["output_ids"])

    command = harness.server(port, kv_events_config=events)
    return command, harness.environment(release, folder), answer


def vllm(release, folder, port, events):
    def answer():
        body = {"prompt": fresh_tokens(100), "max_tokens": 4}
        return harness.post(port, "/v1/completions", body)["usage"]["completion_tokens"]

    command = harness.vllm_server(port, kv_events_config={**events, "enable_kv_cache_events": True})
    return command, harness.vllm_environment(release, folder), answer


@pytest.mark.parametrize(("engine", "release"), NAMED or releases.SUPPORTED)
def test_it_serves_as_required_and_its_events_have_the_views_block_size(
    engine, release, client, folder
):
    events = {"publisher": "zmq", "endpoint": f"ipc://{folder}/kv"}
    server = {"sglang": sglang, "vllm": vllm}[engine]
    command, env, answer = server(release, folder, harness.free_port(), events)
    launch = client.declare("engine", require(page_size=32), source="test")
    with running(command, {**env, **launch.env}, folder / "log"):
        view = launch.ready(timeout=BOOT)
        assert answer() == 4
        (source,) = view.kv.sources
        sizes = first_message(source.endpoint, answer, source.topic, harness.stored_block_sizes)
    assert (view.kind, view.version, view.notices) == (engine, release, ())
    assert (view.kv.page_size, view.receipts[0].outcome) == (32, "applied")
    assert sizes == {view.kv.event_block_size} == {32}
