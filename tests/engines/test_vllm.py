"""Real vLLM, with its real engine core around a worker that has no kernels."""

import sys
from dataclasses import astuple, replace
from typing import ClassVar

import pytest

from launchlink import (
    ForwardPassMetrics,
    GpuMemoryService,
    KvEvents,
    Phase,
    Redacted,
    Snapshot,
    prefer,
    require,
)
from launchlink.compare import check, diff
from launchlink.streams import Stored, block_hashes
from launchlink.testing import Conformance
from tests.commands import launchlink
from tests.engines import harness, routing
from tests.engines.harness import BOOT, KERNEL_LESS, fresh_tokens, post, running
from tests.preloading import for_children
from tests.streaming import caught_up, first_busy_pass
from tests.support import process, until, watching

ARGUMENTS, DRIVER = harness.VLLM_ARGUMENTS, harness.VLLM_DRIVER
OLDEST, NEWEST = harness.VLLM_VERSIONS[0], harness.VLLM_VERSIONS[-1]
OWN_EVENTS = {"enable_kv_cache_events": True}
DYNAMO = [str(harness.INSTALLED / "vllm-dynamo")]


class TestConformance(Conformance):
    guarded: ClassVar = {"trust_remote_code": True}
    overruled: ClassVar = {"async_scheduling": True}  # The CPU platform turns it off.

    @pytest.fixture(autouse=True)
    def _driver(self, driver):
        self.driver = driver

    def resolve(self, env, page_size, secret):
        given = {"block_size": page_size, "hf_token": secret}
        return "error" not in self.driver(do="resolve", env=env, arguments={**ARGUMENTS, **given})


def test_a_remote_snapshot_adds_no_unguarded_route_to_a_server(release, resolve):
    server = {"sleep_mode": True, "as_server": True}
    view, _ = resolve(Snapshot(), **server)
    routes = harness.INSTALLED / f"vllm-{release}/vllm/entrypoints/serve/checkpoint"
    assert ("API key does not guard" in view.reason) == routes.exists()
    view, _ = resolve(Snapshot(), env={"LAUNCHLINK_ALLOW": "enable_sleep_mode"}, **server)
    assert view.receipts[0].outcome == "applied"


def test_groups_are_namespaces_and_the_history_claims_only_the_stage(resolve):
    wants = require(
        page_size=32, kv_cache_dtype="auto", dtype="float16", scheduling_policy="priority"
    )
    view, real = resolve(wants)
    assert "error" not in real, real
    assert (real["cache"]["block_size"], real["scheduler"]["policy"]) == (32, "priority")
    assert real["block_size_argument"] is None
    assert {receipt.outcome for receipt in view.receipts} == {"applied"}
    assert view.namespace("cache_config")["block_size"] == view["page_size"] == 32
    assert view.explain("max_num_seqs").source == "create_engine_config"
    assert view["max_num_seqs"] == real["scheduler"]["max_num_seqs"]
    assert view.kv is None


@pytest.mark.parametrize(
    ("want", "value", "by"),
    [
        (prefer(moe_backend="triton"), "cutlass", "operator"),
        (require(moe_backend="triton"), "triton", ""),
    ],
)
def test_a_flag_given_inside_its_group_is_the_operators(resolve, want, value, by):
    arguments = {"kernel_config": {"moe_backend": "cutlass"}}
    view, _ = resolve(want, arguments=arguments)
    assert (view.raw["moe_backend"], view.phase) == ("cutlass", "stopped"), view.reason
    assert (view["moe_backend"], view.receipts[0].by) == (value, by)


def test_two_names_of_one_field_meet_by_the_usual_rules(resolve):
    view, real = resolve(require(page_size=32), prefer(block_size=64))
    assert real["cache"]["block_size"] == 32
    assert [receipt.by for receipt in view.receipts] == ["launcher (as page_size)", ""]


def test_every_tunable_field_can_be_confirmed(resolve):
    names = "".join(
        line
        for line in (harness.ROOT / "sdk/launchlink/adapters/vllm/tunable.txt").open()
        if line[0] != "#"
    ).split()
    view, _ = resolve()
    present = [name for name in names if name in view]
    assert len(present) > 60
    assert [name for name in present if view.namespaces[name] == "engine_args"] == []


@pytest.mark.parametrize(
    ("want", "options", "reason"),
    [
        (Snapshot(), {}, "no sleep mode on this platform"),
        (GpuMemoryService(), {}, "gpu_memory_service is not installed"),
        (ForwardPassMetrics(), {}, "dynamo is not installed"),
        (
            ForwardPassMetrics(),
            {"path": DYNAMO, "arguments": {"scheduler_cls": "mine.Scheduler"}},
            'displace the operator\'s scheduler_cls, "mine.Scheduler"',
        ),
        (
            ForwardPassMetrics(),
            {"path": DYNAMO, "env": {"DYN_FORWARDPASS_METRIC_PORT": ""}},
            "set DYN_FORWARDPASS_METRIC_PORT for the engine",
        ),
        (
            GpuMemoryService(),
            {
                "path": [str(harness.HERE / "stand_ins/gms")],
                "arguments": {"worker_cls": "mine.Worker"},
            },
            "displace the operator's worker_cls",
        ),
        (KvEvents(), {}, "exposes the tokens of prompts"),
        (KvEvents(), {"arguments": {"kv_events_config": OWN_EVENTS}}, "no replay_endpoint"),
        (KvEvents(port=1), {"arguments": {"kv_events_config": OWN_EVENTS}}, "at tcp://*:5557"),
        (require(worker_cls="os.system"), {}, "LAUNCHLINK_ALLOW"),
        (prefer(enable_sleep_mode=True), {}, "LAUNCHLINK_ALLOW"),
        (prefer(max_logprobs=-1), {}, "LAUNCHLINK_ALLOW"),
        (prefer(all2all_backend="nixl_ep"), {}, "LAUNCHLINK_ALLOW"),
        (prefer(enable_eplb=True), {}, "LAUNCHLINK_ALLOW"),
        (require(attention_backend="fast"), {}, '"FLASH_ATTN"'),
        (
            require(disable_log_stats=True),
            {"env": {"LAUNCHLINK_ALLOW": "disable_log_stats"}},
            "confirm",
        ),
    ],
)
def test_rejections(resolve, want, options, reason):
    view, real = resolve(want, **options)
    assert reason in view.receipts[0].reason
    assert real["error"].startswith("BootStopped")


@pytest.mark.parametrize(
    ("env", "expected"),
    [
        (
            {},
            {
                "worker_cls": "gpu_memory_service.integrations.vllm.worker.GMSWorker",
                "load_format": "gms",
            },
        ),
        (
            {"DYN_GMS_USE_V1": "true"},
            {"worker_cls": "gpu_memory_service.v1.integrations.vllm.worker.GMSV1Worker"},
        ),
    ],
)
def test_features_become_dynamos_settings(resolve, env, expected):
    path = [*DYNAMO, str(harness.HERE / "stand_ins/gms")]
    view, _ = resolve(
        Snapshot(), GpuMemoryService(), ForwardPassMetrics(), env=env, path=path, sleep_mode=True
    )
    assert {receipt.outcome for receipt in view.receipts} == {"applied"}, view.reason
    assert {receipt.field: receipt.effective for receipt in view.receipts} == {
        "enable_sleep_mode": True,
        "scheduler_cls": "dynamo.vllm.instrumented_scheduler.InstrumentedScheduler",
        **expected,
    }


@pytest.mark.sampled_on(NEWEST)
def test_not_enabled_it_has_no_effect(release, resolve, folder):
    with harness.answering(
        DRIVER, harness.vllm_environment(release, folder), folder / "log"
    ) as ask:
        alone = ask(do="resolve", arguments=ARGUMENTS)
        assert ask(do="start", arguments=KERNEL_LESS) == {"log_stats": False}
        ask(do="stop")
        assert ask(do="state") == {
            "hooked": False,
            "loaded": ["launchlink.adapters", "launchlink.adapters.vllm"],
        }
    assert resolve()[1] == alone


@pytest.mark.sampled_on(NEWEST)
def test_the_operators_own_events_are_kept_and_described_as_they_are(driver, client, folder):
    """As in llm-d, it connects out to its router, with its pod in the topic."""
    router, replay = f"tcp://127.0.0.1:{harness.free_port()}", f"ipc://{folder}/replay"
    events = {**OWN_EVENTS, "endpoint": router, "topic": "kv@pod@m", "replay_endpoint": replay}
    launch = client.declare("llm", KvEvents(), source="launcher")
    driver(do="start", env=launch.env, arguments={**KERNEL_LESS, "kv_events_config": events})
    try:
        view = launch.ready(timeout=BOOT)
        driver(do="generate", tokens=(prompt := fresh_tokens(200)))
        caught_up(client.address, "llm", block_hashes(view.kv, prompt))
    finally:
        driver(do="stop")
    assert (view.kv.sources, view.notices, view.receipts[0].outcome) == ((), (), "applied")
    assert [(s.endpoint, s.topic) for s in view.kv.outbound] == [(router, "kv@pod@m")]


@pytest.mark.parametrize(
    ("env", "page", "block"),
    [
        ({}, 48, 48),
        ({"WORKER_CACHE": "hybrid"}, 48, 48),
        # In this process, since a core of its own would check the size against the model's heads.
        ({"WORKER_CACHE": "dcp", "VLLM_ENABLE_V1_MULTIPROCESSING": "0"}, 48, 96),
    ],
    ids=["plain", "hybrid", "dcp"],
)
def test_kv_has_only_the_size_that_the_worker_settles_on(driver, client, folder, env, page, block):
    launch = client.declare("llm", prefer(page_size=32), KvEvents(), source="launcher")
    arguments = {**KERNEL_LESS, "disable_hybrid_kv_cache_manager": False}
    env = {**env, "LAUNCHLINK_ALLOW": "kv_events_config"}
    with watching(client.address) as next_view:
        started = driver(
            do="start", env={**launch.env, "WORKER_BLOCK_SIZE": "48", **env}, arguments=arguments
        )
        assert started == {"log_stats": False}
        try:
            view = next_view(lambda view: view.kv)
            prompt = fresh_tokens(200)
            assert driver(do="generate", tokens=prompt) == {"tokens": [7, 7]}
            seen = caught_up(client.address, "llm", block_hashes(view.kv, prompt))
            for other in view.kv.groups[1:]:
                last = block_hashes(view.kv, prompt, group=other.index)[-1:]
                seen += caught_up(client.address, "llm", last, other.index)
            events = [event for event in seen if isinstance(event, Stored)]
            assert driver(do="checkpoint") == {}
            copy = next_view(lambda later: later.kv and later.incarnation != view.incarnation)
            assert copy.kv == view.kv
        finally:
            driver(do="stop")
    assert (view.phase, view.kv.page_size, view.kv.event_block_size) == ("ready", page, block)
    groups = [(0, "full", block)] + [(1, "sliding_window", 16)] * ("hybrid" in env.values())
    assert [astuple(group) for group in view.kv.groups] == groups
    assert {(e.group, e.block_size) for e in events} == {(index, size) for index, _, size in groups}
    for event in events:
        assert set(event.hashes) <= set(block_hashes(view.kv, prompt, group=event.group))
    assert view["page_size"] == 48
    assert view["block_size"] == (16 if env.get("WORKER_CACHE") == "hybrid" else 48)
    assert (view.receipts[0].outcome, view.receipts[0].by) == (
        "overridden",
        "engine_core_handshake",
    )
    assert (view.kv.total_blocks, view.kv.dtype, view.capacity.context_length) == (
        200,
        "bfloat16",
        512,
    )
    until(lambda: client.get("llm").phase == "stopped")


@pytest.mark.parametrize(
    ("env", "reason"),
    [
        (
            {"WORKER_BLOCK_SIZE": "48"},
            "page_size=32: overridden, set to 48 by engine_core_handshake",
        ),
        ({"WORKER_FAILS": "1"}, "MemoryError: the weights do not fit"),
    ],
)
@pytest.mark.sampled_on(OLDEST)
def test_a_core_that_cannot_serve_as_declared_stops_the_engine(driver, client, env, reason):
    launch = client.declare("llm", require(page_size=32), source="launcher")
    assert "error" in driver(do="start", env={**launch.env, **env}, arguments=KERNEL_LESS)
    view = client.get("llm")
    assert (view.phase, view.kv) == ("failed", None)
    assert reason in view.reason


@pytest.mark.sampled_on(OLDEST)
def test_async_llm_with_a_spawned_core(driver, client):
    launch = client.declare("async", require(page_size=32), source="launcher")
    env = {**launch.env, "VLLM_WORKER_MULTIPROC_METHOD": "spawn"}
    with watching(client.address) as next_view:
        assert driver(do="start", env=env, arguments=KERNEL_LESS, kind="AsyncLLM") == {
            "tokens": [7, 7]
        }
        ended = next_view(lambda view: view.phase.ended)
    assert (ended.phase, ended["num_gpu_blocks"], ended.receipts[0].outcome) == (
        "stopped",
        200,
        "applied",
    )


def test_check_and_diff(resolve):
    def side(name, role, **arguments):
        transfer = {"kv_connector": "ExampleConnector", "kv_role": role}
        transfer["kv_connector_extra_config"] = {"store": "S3CRET"}
        view, _ = resolve(name=name, arguments={"kv_transfer_config": transfer, **arguments})
        assert view.fields, view.reason
        assert view["kv_transfer_config"]["kv_connector_extra_config"] == {"store": Redacted()}
        return replace(view, phase=Phase.RESOLVED)

    prefill, twin = side("p", "kv_producer"), side("twin", "kv_producer")
    assert diff(prefill, twin) == []
    assert check([prefill, side("d", "kv_consumer", block_size=32)]) == []
    decode = side("d16", "kv_consumer", dtype="float16")
    assert [finding.field for finding in check([prefill, decode])] == ["dtype"]
    assert {d.field for d in diff(prefill, decode)} == {"dtype", "kv_transfer_config.kv_role"}


def test_the_examples_and_dynamos_router_against_vllm_serve(release, client, served, folder):
    """Two ranks, and so two API servers. The second version also serves from a single process."""
    port, base = harness.free_port(), harness.free_port(4)
    ranks = 2 if release == OLDEST else 1
    serve = harness.vllm_server(
        port,
        api_key="S3CRET-KEY",
        served_model_name="smol",
        data_parallel_size=ranks,
    )
    examples = harness.ROOT / "examples"
    launcher = [sys.executable, examples / "launcher.py", "--fpm", "fleet/0", "--"]
    launcher += for_children(serve)
    env = harness.vllm_environment(release, folder, dynamo=True)
    env |= {"WORKER_BLOCK_SIZE": "48", "DYN_FORWARDPASS_METRIC_PORT": str(harness.free_port(2))}
    env["LAUNCHLINK_ALLOW"] = "kv_events_config"
    client.declare("fleet", require(max_num_seqs=7), KvEvents(port=base), source="planner")

    def complete(tokens):
        body = {"model": "smol", "prompt": tokens, "max_tokens": 2}
        return post(port, "/v1/completions", body, "S3CRET-KEY")

    with (
        process([sys.executable, examples / "kv_subscriber.py", "fleet"]) as subscriber,
        routing.publisher("fleet/0", folder),
        routing.peer(folder) as ask,
        running(launcher, env, folder / "log") as launched,
    ):
        view = client.ready("fleet/0", timeout=BOOT)
        assert complete([5, 6])["usage"]["completion_tokens"] == 2
        said = [subscriber.stdout.readline() for _ in range(ranks + 1)]
        assert said[-1] == "fleet/0: page_size null -> 48; indexing blocks of 48 tokens\n"
        assert [(s.endpoint, s.replay_endpoint) for s in view.kv.sources] == [
            (f"tcp://127.0.0.1:{base + r}", f"tcp://127.0.0.1:{base + ranks + r}")
            for r in range(ranks)
        ]
        assert (view.kv.total_blocks, view.capacity.dp_size, view.capacity.max_sequences) == (
            200,
            ranks,
            7,
        )

        routing.cached_prompt(ask, 48, complete)
        metrics = first_busy_pass(client.address, "fleet", lambda: complete(fresh_tokens(8)))
        assert (len(view.metrics), metrics.dp_rank < ranks) == (ranks, True)
        assert (view.server.url, view.server.models) == (f"http://127.0.0.1:{port}", ("smol",))
        launchlink("check", "fleet", "--block-size", "48")
        launched.terminate()
        launched.wait(120)
    assert "for forward_pass_metrics: applied" in (folder / "log").read_text()
    assert client.get("fleet/0").phase == "stopped"
    assert b"S3CRET" not in served.stored_bytes()
