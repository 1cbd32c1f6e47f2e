"""Real vLLM in the shapes that fleets run: several workers and nodes, and every front end."""

import contextlib
import json
import urllib.error

import pytest
from packaging.version import Version

from launchlink import EngineEnded, KvEvents, NeverReady, Node, prefer, require
from launchlink.compare import check
from tests.commands import launchlink
from tests.engines import harness, routing
from tests.engines.harness import BOOT, KERNEL_LESS, post, running
from tests.support import until

OLDEST, NEWEST = harness.VLLM_VERSIONS[0], harness.VLLM_VERSIONS[-1]


@pytest.fixture
def shape(models):
    """A model whose heads divide between workers, on the executor that they then need."""
    small = {"model": models["llama"], "skip_tokenizer_init": True}
    return {**KERNEL_LESS, **small, "distributed_executor_backend": "mp"}


@contextlib.contextmanager
def started(driver, env, arguments):
    assert driver(do="start", env=env, arguments=arguments) == {"log_stats": False}
    try:
        yield
    finally:
        driver(do="stop")


@pytest.mark.sampled_on(OLDEST)
def test_what_one_worker_changes_in_its_own_config_is_the_engines(driver, client, shape):
    changes = {"cache_dtype": "fp8", "enable_prefix_caching": False}
    env = {"WORKER_CHANGES": json.dumps(changes), "VLLM_CPU_OMP_THREADS_BIND": "nobind"}
    launch = client.declare("a", prefer(kv_cache_dtype="auto"), source="s")
    with started(driver, {**launch.env, **env}, shape):
        view = launch.ready(timeout=BOOT)
    assert (view.kv.dtype, view["enable_prefix_caching"]) == ("fp8", False)
    assert (view.receipts[0].effective, view.receipts[0].by) == ("fp8", "worker")

    launch = client.declare("b", require(enable_prefix_caching=True), source="s")
    two = {**shape, "tensor_parallel_size": 2}
    assert "error" in driver(do="start", env={**launch.env, **env}, arguments=two)
    assert (
        "enable_prefix_caching=true: overridden, set to false by worker" in client.get("b").reason
    )


@pytest.mark.parametrize(
    ("key", "declared", "effective"),
    [("dtype", "half", "float16"), ("dtype", "auto", "bfloat16"), ("context_length", -1, 8192)],
)
def test_a_value_that_vllm_only_spells_out_is_applied(resolve, key, declared, effective):
    view, real = resolve(require(**{key: declared}))
    assert "error" not in real, real
    assert (view.receipts[0].outcome, view.receipts[0].effective) == ("applied", effective)


def test_a_cache_size_that_another_shadows_is_overridden(resolve):
    view, _ = resolve(
        prefer(kv_cache_memory_bytes=1 << 30),
        require(gpu_memory_utilization=0.5),
        arguments={"num_gpu_blocks_override": 99},
    )
    assert view.receipts[1].outcome == "applied"
    assert (view.receipts[0].outcome, view.receipts[0].by) == (
        "overridden",
        "num_gpu_blocks_override",
    )


def test_sleep_is_standby_and_a_weight_update_reaches_the_view(driver, client):
    launch = client.declare("a", require(max_num_active_seqs=3), source="s")
    with started(driver, launch.env, KERNEL_LESS):
        view = launch.ready(timeout=BOOT)
        assert (view["weight_version"], view.capacity.max_sequences) == ("default", 3)
        for level in (0, 1):
            assert driver(do="call", method="sleep", arguments=[level]) == {}
            asleep = until(lambda: (now := client.get("a")).phase == "standby" and now)
            assert (asleep.reason, asleep.kv) == ("it is paused or asleep", view.kv)
            assert driver(do="call", method="wake_up") == {}
            assert launch.ready(timeout=BOOT).incarnation == view.incarnation
        assert driver(do="call", method="update_weight_version", arguments=["7"]) == {}
        until(lambda: client.get("a")["weight_version"] == "7")


def test_a_multi_connectors_role_is_the_one_that_vllm_acts_on(release, driver, client, folder):
    inner = {"kv_connector": "ExampleConnector", "kv_role": "kv_producer"}
    transfer = {"kv_connector": "MultiConnector", "kv_role": "kv_both"}
    transfer["kv_connector_extra_config"] = {"connectors": [inner]}
    launch = client.declare("a", source="s")
    with started(driver, launch.env, {**KERNEL_LESS, "kv_transfer_config": transfer}):
        role = launch.ready(timeout=BOOT).capacity.role
    assert role == ("prefill" if Version(release) >= Version("0.36") else "aggregated")


@pytest.mark.sampled_on(NEWEST)
def test_an_engine_has_the_same_role_before_it_is_ready(driver, client):
    inner = [
        {"kv_connector": "ExampleConnector", "kv_role": f"kv_{r}"} for r in ("producer", "both")
    ]
    transfer = {"kv_connector": "MultiConnector", "kv_role": "kv_both"}
    transfer["kv_connector_extra_config"] = {"connectors": inner}
    arguments = {**KERNEL_LESS, "kv_transfer_config": transfer}
    launch = client.declare("a", source="s")
    with started(driver, launch.env, arguments):
        role = launch.ready(timeout=BOOT).capacity.role
    launch = client.declare("b", source="s")
    assert "error" not in driver(do="resolve", env=launch.env, arguments=arguments, keep=True)
    until(lambda: client.get("b").phase == "resolved")
    assert (role, role in launchlink("list", "b").stdout) == ("aggregated", True)


@pytest.mark.sampled_on(NEWEST)
def test_a_restore_finds_the_new_address_and_leaves_the_environment_alone(driver, client):
    launch = client.declare("a", KvEvents(port=harness.free_port(2)), source="s")
    with started(driver, {**launch.env, "LAUNCHLINK_ALLOW": "kv_events_config"}, KERNEL_LESS):
        before = launch.ready(timeout=BOOT)
        assert driver(do="restore_elsewhere", old_host="192.0.2.1") == {"touched": []}
        view = until(
            lambda: (v := client.get("a")).kv and v.incarnation != before.incarnation and v
        )
    # With only loopback, vLLM finds no address. Then there is no socket, and never the old one.
    assert view.kv.sources or "host's address" in view.notices[0]
    assert "192.0.2.1" not in str(view.kv.sources)


def test_cores_under_ray_end_the_wait_and_confirm_nothing(driver, client):
    launch = client.declare("a", prefer(page_size=32), source="s")
    arguments = {**KERNEL_LESS, "data_parallel_size": 2, "data_parallel_backend": "ray"}
    assert "error" not in driver(do="resolve", env=launch.env, arguments=arguments, keep=True)
    with pytest.raises(NeverReady, match="under Ray") as never:
        launch.ready(timeout=BOOT)
    assert never.value.view.receipts[0].outcome == "overridden"


@contextlib.contextmanager
def serving(version, launch, folder, port, name="", env=(), **flags):
    env = {**harness.vllm_environment(version, folder), **launch.env, **dict(env)}
    env |= {"LAUNCHLINK_ENGINE": name or launch.name, "VLLM_CPU_OMP_THREADS_BIND": "nobind"}
    with running(harness.vllm_server(port, **flags), env, folder / f"log{port}") as process:
        yield process


def complete(port, **options):
    return post(port, "/v1/completions", {"prompt": [5, 6], "max_tokens": 2, **options})


def test_the_rust_front_end_has_the_declared_limits_and_is_waited_for(release, client, folder):
    launch, port = client.declare("a", require(max_logprobs=2), source="s"), harness.free_port()
    env = {"VLLM_USE_RUST_FRONTEND": "1", "LAUNCHLINK_ALLOW": "max_logprobs"}
    with serving(release, launch, folder, port, env=env, served_model_name="smol"):
        view = launch.ready(timeout=BOOT)
        assert complete(port, model="smol")["usage"]["completion_tokens"] == 2
        with pytest.raises(urllib.error.HTTPError) as refused:
            complete(port, model="smol", logprobs=3)
    assert "max allowed: 2" in refused.value.read().decode()
    assert view.receipts[0].outcome == "applied"


def test_the_grpc_server_listens_when_it_is_ready(client, folder):
    launch, port = client.declare("a", source="s"), harness.free_port()
    with serving(NEWEST, launch, folder, port, grpc=True):
        launch.ready(timeout=BOOT)
        assert harness.grpc_health(port) == "SERVING"


@pytest.mark.sampled_on(NEWEST)
def test_a_follower_has_a_true_phase_and_its_workers_numbers(release, client, shape, folder):
    launch = client.declare("f", prefer(page_size=32), source="s")
    port, master = harness.free_port(), harness.free_port()
    both = {**shape, "tensor_parallel_size": 2, "nnodes": 2, "master_port": master}
    env = {"WORKER_BLOCK_SIZE": "48", "VLLM_SERVER_DEV_MODE": "1"}
    with (
        serving(release, launch, folder, port, "f/0", env, **both),
        serving(release, launch, folder, port + 1, "f/1", env, **both, node_rank=1, headless=True),
    ):
        launch.ready_under(1, timeout=BOOT)
        assert complete(port)["usage"]["completion_tokens"] == 2
        leader, follower = launch.ready_under(2, timeout=BOOT)
        post(port, "/sleep", {})
        until(lambda: {view.phase for view in client.list("f")} == {"standby"})
        post(port, "/wake_up", {})
        launch.ready_under(2, timeout=BOOT)
    assert [leader.node, follower.node] == [Node(r, 2, f"127.0.0.1:{master}") for r in (0, 1)]
    assert (leader.kv.page_size, follower.kv, follower.receipts[0].effective) == (48, None, 48)
    assert (leader.server.url, follower.server.url) == (f"http://127.0.0.1:{port}", None)
    assert check([leader, follower]) == []


def test_a_follower_whose_worker_loses_a_requirement_stops(client, shape, folder):
    launch, free = (
        client.declare("f", require(page_size=32), source="s"),
        client.declare("l", source="s"),
    )
    both = {**shape, "tensor_parallel_size": 2, "nnodes": 2, "master_port": harness.free_port()}
    port, env = harness.free_port(2), {"WORKER_BLOCK_SIZE": "48"}
    with (
        serving(NEWEST, free, folder, port, env=env, **both),
        serving(NEWEST, launch, folder, port + 1, env=env, **both, node_rank=1, headless=True),
        pytest.raises(EngineEnded, match="set to 48 by worker"),
    ):
        launch.ready(timeout=BOOT)


def test_a_headless_rank_counts_only_once_its_leader_serves(client, folder):
    launch, port = client.declare("f", source="s"), harness.free_port(3)
    both = {"data_parallel_size": 2, "data_parallel_size_local": 1}
    both |= {"data_parallel_address": "127.0.0.1", "data_parallel_rpc_port": port + 2}
    with (
        serving(OLDEST, launch, folder, port, "f/0", **both),
        serving(
            OLDEST,
            launch,
            folder,
            port + 1,
            "f/1",
            **both,
            headless=True,
            data_parallel_start_rank=1,
        ),
    ):
        launch.ready_under(1, timeout=BOOT)
        assert complete(port)["usage"]["completion_tokens"] == 2
        leader, follower = launch.ready_under(2, timeout=BOOT)
        assert "is a follower" in routing.registration(follower, folder)["error"]
    assert (leader.node.rank, follower.node.rank, follower.node.count) == (0, 1, None)
    assert leader.node.rendezvous == follower.node.rendezvous
    assert check([leader, follower]) == []


@pytest.fixture
def experts(models):
    """vLLM balances only a model with experts externally."""
    flags = {"model": models["qwen3-moe"], "skip_tokenizer_init": True, "data_parallel_size": 2}
    return flags | {"data_parallel_rpc_port": harness.free_port()}


def test_under_external_load_balancing_each_registers_its_own_rank(client, experts, folder):
    launch, port = client.declare("f", source="s"), harness.free_port(2)
    with (
        serving(NEWEST, launch, folder, port, "f/0", **experts, data_parallel_rank=0),
        serving(NEWEST, launch, folder, port + 1, "f/1", **experts, data_parallel_rank=1),
    ):
        views = launch.ready_under(2, timeout=BOOT)
    assert [(v.node.rank, v.capacity.dp_size) for v in views] == [(0, 2), (0, 2)]
    assert [routing.registration(view, folder)["ranks"] for view in views] == [[0, 1], [1, 1]]


def test_the_multi_port_supervisor_is_one_engine(client, experts, folder):
    launch = client.declare("a", require(max_num_seqs=7), KvEvents(), source="s")
    port, allowed = harness.free_port(3), {"LAUNCHLINK_ALLOW": "kv_events_config"}
    ports = {"data_parallel_multi_port_external_lb": True, "data_parallel_size_local": 2}
    ports["data_parallel_supervisor_port"] = port + 2
    with serving(NEWEST, launch, folder, port, env=allowed, **experts, **ports):
        view = launch.ready(timeout=BOOT)
        assert [complete(port + rank)["usage"]["completion_tokens"] for rank in (0, 1)] == [2, 2]
    assert (view.capacity.dp_ranks, view.capacity.max_sequences) == ((0, 1), 7)
    assert view.server.rank_urls == tuple(f"http://127.0.0.1:{port + rank}" for rank in (0, 1))
    assert len({source.endpoint for source in view.kv.sources}) == 2
