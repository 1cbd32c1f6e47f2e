"""Both clients, through the same tests."""

import asyncio
import inspect
import math
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from launchlink import (
    AsyncClient,
    AsyncLaunch,
    Client,
    EngineEnded,
    InvalidInput,
    Launch,
    LaunchlinkError,
    NoSuchField,
    NotFound,
    NotReady,
    NotTaken,
    Server,
    Unreachable,
    require,
)
from launchlink.testing import ScriptedEngine, embedded_service
from tests.support import PATIENCE, watching


class Blocking:
    """Drives an object of the asyncio API from blocking code."""

    def __init__(self, target, loop):
        self._target, self._loop = target, loop

    def __getattr__(self, name):
        found = getattr(self._target, name)
        return (lambda *a, **k: self._finish(found(*a, **k))) if callable(found) else found

    def __next__(self):
        async def step():
            return await anext(self._target, None)

        if (view := self._finish(step())) is None:
            raise StopIteration
        return view

    def _finish(self, result):
        if inspect.iscoroutine(result):
            result = asyncio.run_coroutine_threadsafe(result, self._loop).result(PATIENCE)
        wrapped = isinstance(result, AsyncLaunch) or inspect.isasyncgen(result)
        return Blocking(result, self._loop) if wrapped else result


@pytest.fixture(params=["blocking", "asyncio"])
def connect(request):
    loop, opened = asyncio.new_event_loop(), []
    thread = threading.Thread(target=loop.run_forever)
    thread.start()

    def connect(address, **options):
        if request.param == "blocking":
            opened.append(Client(address, **options))
        else:
            opened.append(Blocking(AsyncClient(address, **options), loop))
        return opened[-1]

    yield connect
    for client in opened:
        client.close()
    asyncio.run_coroutine_threadsafe(loop.shutdown_asyncgens(), loop).result()
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()


@pytest.fixture
def client(connect, served):
    return connect(served.address)


@pytest.mark.parametrize(("blocking", "twin"), [(Client, AsyncClient), (Launch, AsyncLaunch)])
def test_the_two_apis_take_the_same_arguments(blocking, twin):
    def surface(kind):
        methods = inspect.getmembers(kind, inspect.isfunction)
        return {n: inspect.signature(m).parameters for n, m in methods if not n.startswith("_")}

    assert surface(blocking) == surface(twin)


def test_declare_resolve_and_read(client):
    launch = client.declare("prod/0", require(page_size=64), source="dynamo")
    with ScriptedEngine(launch.env, flags={"tp_size": 2}) as engine:
        engine.ready()
        view = launch.ready(timeout=PATIENCE)
        assert (
            view
            == client.get("prod/0")
            == client.list("prod")[0]
            == pickle.loads(pickle.dumps(view))
        )
        assert client.list("pro") == []
        summary = client.get("prod/0", summary=True)
    assert (view.kv.page_size, view["page-size"], view.raw["page_size"]) == (64, 64, None)
    assert view.namespace("fields")["tp_size"] == 2
    assert view.explain("page_size").source == "dynamo"
    assert (summary.kv, summary.receipts, len(summary.fields)) == (view.kv, view.receipts, 0)
    with pytest.raises(NoSuchField, match="did you mean page_size"):
        view["pagesize"]
    with pytest.raises(NoSuchField, match="summary"):
        summary["page_size"]
    assert view.fields.get("absent") is None
    assert "absent" not in view.fields


def test_ready_raises_with_the_reason_of_this_boot_only(client):
    launch = client.declare("a", source="s")
    ScriptedEngine(launch.env).fail("out of memory")
    with pytest.raises(EngineEnded, match="a failed: out of memory"):
        launch.ready(timeout=PATIENCE)

    today = client.declare("a", source="s")
    with pytest.raises(NotReady, match="no new engine attached"):
        today.ready(timeout=0.2)
    with pytest.raises(NotReady, match="out of memory"):
        client.ready("a", timeout=0.2)
    with ScriptedEngine(today.env) as engine:
        engine.ready()
        assert today.ready(timeout=PATIENCE).previous.reason == "out of memory"


def test_ready_counts_a_live_engine_only_if_it_took_the_declaration(client):
    with ScriptedEngine(client.declare("a", require(page_size=8), source="s").env) as engine:
        engine.ready()
        assert client.declare("a", require(page_size=8), source="s").ready(timeout=PATIENCE)
        staged = client.declare("a", require(page_size=16), source="s", next_start=True)
        with pytest.raises(NotReady):
            staged.ready(timeout=0.2)
    with ScriptedEngine(staged.env) as engine:
        engine.ready()
        assert staged.ready(timeout=PATIENCE).kv.page_size == 16


def test_ready_raises_if_the_declaration_was_replaced_before_the_engine_took_it(client):
    launch = client.declare("a", require(page_size=8), source="s")
    client.declare("a", source="s")
    with ScriptedEngine(launch.env) as engine:
        engine.ready()
        with pytest.raises(NotTaken):
            launch.ready(timeout=1e300)


def test_ready_is_for_the_exact_name_and_ready_under_for_a_count(client):
    launch = client.declare("fleet", source="s")
    first, second = (
        ScriptedEngine({**launch.env, "LAUNCHLINK_ENGINE": f"fleet/{n}"}) for n in range(2)
    )
    with first, second:
        first.ready()
        second.resolve()
        with pytest.raises(NotReady):
            launch.ready(timeout=0.2)
        with pytest.raises(NotReady, match="fleet/1 is resolved"):
            launch.ready_under(2, timeout=0.5)
        second.ready()
        assert [v.name for v in client.ready_under("fleet", 2)] == ["fleet/0", "fleet/1"]


def test_a_launcher_can_only_end_its_own_engine(client):
    mine, other = (client.declare("a", source="s") for _ in range(2))
    with ScriptedEngine(mine.env) as engine:
        engine.ready()
        other.exited(1)
        assert client.get("a").phase == "ready"
        mine.exited(-9)
        assert (client.get("a").phase, client.get("a").reason) == ("failed", "killed by signal 9")


def test_a_watch_resumes_and_yields_only_what_changed(client, served):
    first, second = (ScriptedEngine(client.declare(name, source="s").env) for name in "ab")
    with first, second:
        first.ready()
        second.ready()
        views = client.watch()
        before = [next(views), next(views)]
        served.stop()
        served.start()
        second.override("test", page_size=2)
        after = next(views)
    assert (after.name, after["page_size"]) == ("b", 2)
    assert after.incarnation == before[1].incarnation


def test_after_a_lost_store_live_engines_return_with_what_they_sealed(client, served):
    with ScriptedEngine(client.declare("a", require(page_size=8), source="s").env) as engine:
        engine.ready()
        before = client.get("a")
        served.stop()
        for path in served.files():
            path.unlink()
        served.start()
        engine.override("test", enable_memory_saver=True)
        after = client.get("a")
    assert after.epoch != before.epoch
    assert after.stale
    for key in ("incarnation", "declarations", "receipts", "kv"):
        assert getattr(after, key) == getattr(before, key)


def test_an_engine_that_vanished_is_yielded_as_ended_with_no_address(client, served):
    with ScriptedEngine(client.declare("a", source="s").env) as engine:
        engine.ready(server=Server(url="http://127.0.0.1:8000"))
        views = client.watch()
        assert next(views).server.url == "http://127.0.0.1:8000"
        served.stop()
    for path in served.files():
        path.unlink()
    served.start()
    view = next(views)
    assert (view.name, view.phase, view.kv, view.server) == ("a", "stopped", None, None)


def test_a_call_rides_out_a_restart(client, served):
    served.stop()
    with ThreadPoolExecutor() as pool:
        declared = pool.submit(client.declare, "a", source="s")
        served.start()
        assert declared.result().name == "a"


def test_closing_ends_a_watch(client):
    with (
        ScriptedEngine(client.declare("a", source="s").env) as engine,
        ThreadPoolExecutor() as pool,
    ):
        engine.ready()
        views = client.watch()
        next(views)
        waiting = pool.submit(next, views, "ended")
        client.close()
        assert waiting.result(PATIENCE) == "ended"
    with pytest.raises(LaunchlinkError, match="closed"):
        client.list()


def test_closing_ends_the_calls_of_others_with_our_error(connect, served):
    def keep_listing():
        while True:
            client.list()
            called.set()

    for _ in range(20):
        client, called = connect(served.address), threading.Event()
        with ThreadPoolExecutor() as pool:
            callers = [pool.submit(keep_listing) for _ in range(4)]
            called.wait(PATIENCE)
            client.close()
        assert [str(caller.exception()) for caller in callers] == ["the client is closed"] * 4


def test_a_wait_that_runs_out_keeps_its_connection(client):
    watches = []
    for _ in range(10):
        ScriptedEngine(client.declare("a", source="s").env).fail("to have a view")
        watches.append(client.watch())
        next(watches[-1])
        with pytest.raises(NotReady):
            client.ready("nobody", timeout=0.1)
    assert len(client._dialer._calls) == 1


def test_errors_are_ours(connect, client, folder):
    with pytest.raises(NotFound) as missing:
        client.get("nobody")
    assert missing.value.name == "nobody"
    with pytest.raises(InvalidInput):
        client.watch("a//b")
    with pytest.raises(InvalidInput, match="unix:PATH"):
        connect("127.0.0.1:65536")
    absent = connect(f"unix:{folder}/absent.sock", timeout=0.2)
    for attempt in (absent.list, lambda: next(absent.watch()), lambda: absent.ready("a")):
        with pytest.raises(Unreachable, match=r"absent\.sock"):
            attempt()


@pytest.mark.parametrize("timeout", [float("nan"), -1, "3", None])
def test_a_timeout_is_a_number_of_seconds(connect, timeout):
    with pytest.raises(InvalidInput, match="number of seconds"):
        connect("unix:/absent.sock", timeout=timeout)


@pytest.mark.parametrize("seconds", [math.inf, 1e300, 10**400], ids=["inf", "float", "int"])
def test_a_timeout_may_be_endless(connect, served, seconds):
    client = connect(served.address, timeout=seconds)
    launch = client.declare("a", source="s")
    with ScriptedEngine(launch.env) as engine:
        engine.ready()
        assert launch.ready(timeout=seconds) == client.ready_under("a", 1, timeout=seconds)[0]


def test_withdraw_takes_its_source_either_way(client):
    client.declare("a", source="s")
    assert [client.withdraw("a", "s"), client.withdraw("a", source="s")] == [True, False]


def test_the_default_folder_must_be_private(connect, folder):
    (folder / "launchlink").mkdir()
    (folder / "launchlink").chmod(0o777)
    with pytest.raises(InvalidInput, match="only you can open"):
        connect(None)


async def test_the_embedded_service_is_quiet_beside_an_async_client(caplog):
    with embedded_service() as address, watching(address):
        async with AsyncClient(address) as client:
            for _ in range(200):
                assert await client.list() == []
    assert [record.getMessage() for record in caplog.records] == []


async def test_a_wait_can_be_cancelled(served):
    async with AsyncClient(served.address) as client:
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(client.ready("a"), 0.1)
        assert await client.list() == []
