"""Listings that are long, slow or broken. The service here is scripted, on a real socket."""

import contextlib
import json
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from launchlink import AsyncClient, Client, Unreachable, require
from launchlink.testing import ScriptedEngine
from launchlink.wire import rpc
from launchlink.wire.v1 import service_pb2 as pb
from tests.commands import launchlink
from tests.support import LAUNCHLINK, PATIENCE, call, process


@pytest.fixture
def listing(folder, monkeypatch):
    """Takes a script for each attempt: names to send, seconds to pause, or a status to end with."""
    scripts, over = [], threading.Event()

    def watch(_, context):
        for step in scripts.pop(0):
            if isinstance(step, grpc.StatusCode):
                context.abort(step, "it broke")
            elif isinstance(step, str):
                yield pb.WatchResponse(view={"name": step}).SerializeToString()
            else:
                over.wait(step)

    methods = {"Watch": grpc.unary_stream_rpc_method_handler(watch)}
    handlers = [grpc.method_handlers_generic_handler(rpc.SERVICE, methods)]
    server = grpc.server(ThreadPoolExecutor(), handlers)
    server.add_insecure_port(address := f"unix:{folder}/scripted.sock")
    monkeypatch.setenv("LAUNCHLINK_ADDRESS", address)
    server.start()
    yield scripts.append
    over.set()
    server.stop(0).wait()


async def listed(kind, timeout):
    if kind is Client:
        with Client(timeout=timeout) as client:
            return client.list()
    async with AsyncClient(timeout=timeout) as client:
        return await client.list()


@pytest.mark.parametrize("kind", [Client, AsyncClient])
async def test_a_listing_may_take_longer_than_the_timeout(listing, kind):
    listing([step for name in "abcdefghijkl" for step in (name, 0.1)])
    assert "".join(view.name for view in await listed(kind, 1)) == "abcdefghijkl"


@pytest.mark.parametrize("kind", [Client, AsyncClient])
@pytest.mark.parametrize("sent", ["", "ab"])
async def test_a_listing_that_falls_silent_is_given_up(listing, kind, sent):
    listing([*sent, PATIENCE])
    with pytest.raises(Unreachable, match="timed out"):
        await listed(kind, 0.2)


def test_the_command_goes_on_where_a_listing_broke(listing):
    listing(["a", "c", grpc.StatusCode.UNAVAILABLE])
    listing(["a", "b", "c", "d"])
    printed = launchlink("list", "--json").stdout
    assert [view["name"] for view in json.loads(printed)] == ["a", "c", "d"]


@pytest.mark.parametrize("options", [[], ["--json"]])
def test_half_a_listing_does_not_pass_for_a_whole_one(listing, options):
    listing(["a", "b", grpc.StatusCode.UNKNOWN])
    half = launchlink("list", *options, status=1)
    assert "it broke" in half.stderr and '"name": "b"' in half.stdout
    assert "not JSON" in launchlink("check", "-", input=half.stdout, status=2).stderr


@pytest.mark.parametrize("interrupted", [False, True])
def test_a_listing_ends_quietly_when_its_reader_has_had_enough(listing, interrupted):
    listing([*(f"a/{number:04}" for number in range(2000)), PATIENCE])
    with process([*LAUNCHLINK, "list"]) as command:
        assert json.loads(command.stdout.readline())["name"] == "a/0000"
        if interrupted:
            command.send_signal(signal.SIGINT)
            command.stdout.read()
        command.stdout.close()
        assert command.wait(PATIENCE) == (130 if interrupted else 1)
        assert command.stderr.read() == ""


@pytest.mark.parametrize("count", [0, 2])
def test_the_command_prints_what_json_would(client, count):
    with contextlib.ExitStack() as stack:
        for number in range(count):
            env = client.declare(f"a/{number}", source="s").env
            stack.enter_context(ScriptedEngine(env, flags={"x": [number, {"é": 0.5}]})).ready()
        documents = [view.to_json() for view in client.list()]
        assert launchlink("list", "--json").stdout == json.dumps(documents, indent=2) + "\n"
        assert launchlink("list").stdout.splitlines() == list(map(json.dumps, documents))


def test_a_wait_for_many_gives_the_whole_views_of_just_those(client):
    names = [f"a/{number:03}" for number in range(102)]
    report = {"state": {"phase": "PHASE_READY"}, "sequence": 1}
    for name in names:
        resolution = {"fields": {"x": {"value": {"text_value": name}}}}
        call(client.address, rpc.ATTACH, name=name, incarnation="i")
        call(
            client.address, rpc.REPORT, name=name, incarnation="i", **report, resolution=resolution
        )
    assert [view["x"] for view in client.ready_under("a", 100, timeout=PATIENCE)] == names[:100]


@pytest.mark.parametrize(
    ("arguments", "unused"),
    [(["--version"], "grpc"), (["list", "--help"], "rich yaml launchlink.service")],
)
def test_a_command_imports_only_what_it_needs(arguments, unused):
    program = (
        f"import sys, launchlink.cli; launchlink.cli.main({arguments}, standalone_mode=False);"
        f"assert not sys.modules.keys() & {unused.split()}"
    )
    subprocess.run([sys.executable, "-c", program], check=True, capture_output=True)


def test_no_reader_can_change_the_entries_that_views_share(client):
    with ScriptedEngine(client.declare("a", require(page_size=8), source="s").env) as engine:
        engine.ready()
        entry = client.get("a").history[0]
    for part in (entry.fields, entry.rejected, entry.codes):
        with pytest.raises(TypeError):
            part["page_size"] = "changed"


def test_a_full_disk_is_an_error_of_one_line(client):
    ScriptedEngine(client.declare("a", source="s").env).fail("no memory")
    with open("/dev/full", "w") as full:
        command = [*LAUNCHLINK, "list", "--json"]
        ran = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert ran.returncode and "Traceback" not in ran.stderr
    assert ran.stderr.startswith("launchlink: error: [Errno 28] No space left")
