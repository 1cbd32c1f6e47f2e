"""The plugin changes nothing that it was not asked to change."""

import pytest

from launchlink import prefer, require
from launchlink.model.values import to_json
from tests.engines.harness import VERSIONS
from tests.engines.shapes import SHAPES, command_line

GRAPHS = "cuda_graph_config"  # The view shows what flags that are folded into it come to.


@pytest.mark.sampled_on(VERSIONS[-1])
def test_observing_gives_the_same_values_and_errors(
    version, models, with_plugin, without_plugin, client
):
    resolved = 0
    for number, (gpu, model, flags) in enumerate(SHAPES):
        words = command_line(version, models[model], flags)
        # Some modules set variables when they load, and either process may have loaded them.
        with_plugin(gpu, words, client.declare(f"first/{number}", source="probe").env)
        without_plugin(gpu, words)
        launch = client.declare(f"probe/{number}", source="probe")
        observed, alone = with_plugin(gpu, words, launch.env), without_plugin(gpu, words)
        assert observed == alone, (gpu, model, flags)

        view = client.get(launch.name)
        if "error" in alone:
            assert view.reason == alone["error"]
            continue
        resolved += 1
        for shown, real in ((view.fields, alone["fields"]), (view.raw, alone["record"])):
            differing = {key for key in real if to_json(shown[key]) != real[key]}
            folded = {
                key for entry in view.history if entry.source == GRAPHS for key in entry.fields
            }
            assert differing - folded == ({"api_key"} if "--api-key" in flags else set()), flags
    assert resolved >= 62
    assert len(SHAPES) - resolved >= 6


@pytest.mark.sampled_on(VERSIONS[0])
def test_declaring_resolves_like_passing_the_flag(models, with_plugin, without_plugin, client):
    """SGLang asks of some fields whether the caller supplied them."""
    fields = {
        "max_running_requests": 48,
        "mem_fraction_static": 0.6,
        "max_prefill_tokens": 4096,
        "moe_runner_backend": "triton",
        "radix_eviction_policy": "lfu",
        "kv_cache_dtype": "fp8_e4m3",
        "swa_full_tokens_ratio": 0.5,
        "tp_size": 4,
        "page_size": 32,
        "attention_backend": "triton",
        "dtype": "float16",
    }
    resolved = 0
    for model, path in models.items():
        for key, value in fields.items():
            base = ["--model-path", path, "--random-seed", "7"]
            passed = without_plugin("h100", [*base, f"--{key.replace('_', '-')}", str(value)])
            launch = client.declare(f"{model}/{key}", prefer(**{key: value}), source="probe")
            declared = with_plugin("h100", base, launch.env)
            assert declared.get("error") == passed.get("error"), (model, key)
            assert declared.get("fields") == passed.get("fields"), (model, key)
            resolved += "fields" in passed
    assert resolved > len(models) * len(fields) / 2


def test_only_fields_that_sglang_reads_raw_are_set_on_the_record(models, with_plugin, client):
    flags = ["--model-path", models["llama"]]
    before = with_plugin("h100", flags, client.declare("a", source="s").env)["record"]
    launch = client.declare("b", require(page_size=16, mem_fraction_static=0.5), source="s")
    after = with_plugin("h100", flags, launch.env)["record"]
    assert after == {**before, "mem_fraction_static": 0.5}
    assert client.get("b").raw["mem_fraction_static"] is None
