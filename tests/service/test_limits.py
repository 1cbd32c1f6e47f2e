"""Too much, and malformed: each gets a refusal, from a service whose memory is capped."""

import asyncio
import collections
import random
import resource
import signal
import threading

import grpc
import pytest
from google.protobuf.descriptor import FieldDescriptor as Field

from launchlink import Client, InvalidInput, Overloaded, require
from launchlink.service.rpc import load
from launchlink.wire import rpc
from launchlink.wire.packing import pack
from launchlink.wire.status import TRAILER, decode_error
from launchlink.wire.v1 import service_pb2 as pb
from launchlink.wire.v1 import value_pb2, view_pb2
from tests.support import PATIENCE, call, service_process, status_of

METHODS = [method for method in vars(rpc).values() if isinstance(method, rpc.Rpc)]
ENGINE = {"name": "a", "incarnation": "one"}
READY = {"phase": "PHASE_READY"}


@pytest.fixture
def service(folder, monkeypatch):
    monkeypatch.setenv("MALLOC_ARENA_MAX", "2")
    with service_process(folder) as started:
        cap = status_of(started.pid, "VmData") + (400 << 20)  # Threads' stacks count too.
        resource.prlimit(started.pid, resource.RLIMIT_DATA, (cap, cap))
        call(started.address, rpc.ATTACH, **ENGINE)
        yield started
        assert started.poll() is None
    assert all(line[:4].isdigit() for line in started.log), "".join(started.log)[-3000:]


def send(channel, method, payload, engine="in-session"):
    path = f"/{rpc.SERVICE}/{method.name}"
    if not method.streams:
        return channel.unary_unary(path)(payload, timeout=PATIENCE)
    if method is rpc.SESSION:
        hello = pb.SessionRequest(name=engine, incarnation="one").SerializeToString()
        return list(channel.stream_stream(path)(iter([hello, payload]), timeout=PATIENCE))
    stream = channel.unary_stream(path)(payload, timeout=PATIENCE)
    next(stream, None)
    return stream.cancel()


def nested(depth):
    request = pb.ReportRequest(**ENGINE, sequence=1, state=READY)
    value = request.resolution.fields["x"].raw
    for _ in range(depth):
        value = value.list_value.items.add()
    value.bool_value = True
    return request


def ballast(size):
    return {"x": view_pb2.Field(raw={"bytes_value": bytes(size)})}


def report(**parts):
    return pb.ReportRequest(**ENGINE, sequence=1, **{"state": READY, **parts})


def test_past_each_limit_is_a_refusal_that_names_it(service):
    def many(kind):
        return {f"x{number}": kind() for number in range(20_000)}

    too_much = [
        (rpc.GET, pb.GetRequest(name="a" * 513), "512 characters"),
        (rpc.GET, pb.GetRequest(name="a" * 300_000), "256 KiB"),
        (rpc.REPORT, report(state={"reason": "x" * (50 << 20)}), "larger than max"),
        (rpc.REPORT, report(resolution={"fields": many(view_pb2.Field)}), "10000 fields"),
        (rpc.REPORT, report(state={"receipts": [{}] * 400_000}), "10000 receipts"),
        (rpc.REPORT, report(resolution={"history": [{}] * 400_000}), "2000 entries"),
        (rpc.REPORT, report(state={"metrics": [{}] * 1025}), "1024 event or metrics"),
        (rpc.REPORT, report(state={"notices": [""] * 101}), "100 notices"),
        (rpc.REPORT, report(state={"reason": "x" * 4001}), "4000 characters"),
        (rpc.REPORT, nested(48), "nested too deeply"),
        (rpc.REPORT, nested(200), "nested too deeply"),
        (rpc.ATTACH, pb.AttachRequest(**ENGINE, expect=["s"] * 65), "64 expected"),
        (
            rpc.ATTACH,
            pb.AttachRequest(**ENGINE, resume={"declarations": [{}] * 1025}),
            "1024 sealed",
        ),
        (
            rpc.DECLARE,
            pb.DeclareRequest(declaration={"name": "a", "require": many(value_pb2.Value)}),
            "1000 fields",
        ),
        (
            rpc.DECLARE,
            pb.DeclareRequest(declaration={"name": "a", "features": [{}] * 99_999}),
            "features",
        ),
    ]
    with grpc.insecure_channel(service.address) as channel:
        for method, request, message in too_much:
            with pytest.raises(grpc.RpcError) as failure:
                send(channel, method, request.SerializeToString())
            error = decode_error(failure.value, service.address)
            assert isinstance(error, InvalidInput)
            assert message in str(error)
    with Client(service.address) as client:
        for number in range(64):
            client.declare("b", source=f"s{number}")
        client.declare("b", require(x=1), source="s0")
        with pytest.raises(InvalidInput, match="64 sources"):
            client.declare("b", source="one-more")


@pytest.mark.parametrize(
    ("packed", "message"),
    [
        (b"not gzip", "not valid gzip"),
        (pack(bytes(20 << 20), 1), "at most 1024 KiB"),
        (pack(b"a", 1) * 2, "not one gzip"),
        (pack(b"\xff", 1), "malformed"),
    ],
    ids=["garbage", "bomb", "two", "no-protobuf"],
)
def test_a_bad_report_leaves_its_session_open(service, packed, message):
    requests = [ENGINE, *({"sequence": 1, "state": READY, "fields": f} for f in (packed, b""))]
    with grpc.insecure_channel(service.address) as channel:
        session = channel.stream_stream(rpc.SESSION.path, None, pb.SessionResponse.FromString)
        _, refused, taken = session(pb.SessionRequest(**r).SerializeToString() for r in requests)
    assert (refused.refusal, taken.sequence) == (pb.REASON_INVALID, 1)
    assert message in refused.why


@pytest.mark.long
@pytest.mark.lowest
async def test_a_flood_of_large_reports_fits_in_the_cap(service):
    payload = report(resolution={"fields": ballast(1_000_000)})

    async def one(sequence):
        payload.sequence = sequence
        try:
            await rpc.REPORT.start(channel, payload, PATIENCE)
        except grpc.RpcError as failure:
            return type(decode_error(failure, service.address))

    async with grpc.aio.insecure_channel(service.address) as channel:
        outcomes = collections.Counter(await asyncio.gather(*map(one, range(1, 601))))
    assert None in outcomes
    assert set(outcomes) <= {None, Overloaded}


def test_a_caller_has_only_so_many_watches_and_requests(served, monkeypatch):
    monkeypatch.setattr(load, "MAX_WATCHES", 3)
    with grpc.insecure_channel(served.address) as channel, Client(served.address) as client:
        streams = [rpc.WATCH.start(channel, pb.WatchRequest(), None) for _ in range(3)]
        assert all(next(stream).HasField("synced") for stream in streams)
        with pytest.raises(Overloaded, match="3 watches"):
            call(served.address, rpc.WATCH, once=True)
        streams[0].cancel()
        assert client.list() == []
    monkeypatch.setattr(load, "MAX_REQUESTS", 0)
    with pytest.raises(Overloaded, match="0 requests"):
        call(served.address, rpc.GET_REVISION)


def test_requests_that_never_arrive_hold_up_no_renewal_and_are_refused(service):
    never = threading.Event()
    with grpc.insecure_channel(service.address) as channel:
        start = channel.stream_unary(f"/{rpc.SERVICE}/Report").future
        stalled = [start(iter(never.wait, True)) for _ in range(40)]
        rpc.RENEW.start(channel, pb.RenewRequest(**ENGINE), PATIENCE)
        assert not any(report.done() for report in stalled)
        assert all("not received within" in report.details() for report in stalled)
        never.set()
    call(service.address, rpc.REPORT, **ENGINE, sequence=1, state=READY)


@pytest.mark.long
@pytest.mark.lowest
def test_a_watcher_that_never_reads_costs_no_memory_over_10000_updates(service):
    """Were its views kept, they would take 200 MB."""
    request = report(resolution={"fields": ballast(20_000)})

    def update(sequences):
        for request.sequence in sequences:
            rpc.REPORT.start(channel, request, PATIENCE)
        return status_of(service.pid, "VmRSS")

    with grpc.insecure_channel(service.address) as channel:
        watch = rpc.WATCH.start(channel, pb.WatchRequest(), None)
        before = update(range(1, 501))
        assert update(range(501, 10_501)) - before < 10 << 20
        last = call(service.address, rpc.GET, name="a").view.revision
        assert any(response.view.revision == last for response in watch)


WORDS = [
    "a",
    "a",
    "a",
    "a/b",
    "one",
    "one",
    "s",
    "x",
    "",
    "a//b",
    "\x1b\n",
    "é" * 300,
    "tcp://*:0",
    "9" * 5000,
]
NEEDED = ("name", "incarnation", "source", "declaration", "sequence", "state", "phase", "origin")
NUMBERS = [0, 1, 1, 2, 3, 4, 5, 7, 64, 2**31 - 1]


def scramble(message, chance, noise, depth=0):
    """Fills a message with what is nearly right."""
    for field in message.DESCRIPTOR.fields:
        if chance.random() < (noise / 4 if field.name in NEEDED else 0.3 + depth / 10):
            continue
        held, entry = getattr(message, field.name), field.message_type
        if entry and entry.GetOptions().map_entry:
            if entry.fields_by_name["value"].message_type:
                scramble(held[chance.choice(WORDS[:8])], chance, noise, depth + 1)
        elif entry:
            part = held.add() if hasattr(held, "add") else held
            part.SetInParent()
            scramble(part, chance, noise, depth + 1)
        else:
            pools = {
                Field.TYPE_STRING: WORDS,
                Field.TYPE_BYTES: [b"", b"\xff"],
                Field.TYPE_BOOL: [False, True],
                Field.TYPE_DOUBLE: [float("nan"), -1.5],
            }
            value = chance.choice(pools.get(field.type, NUMBERS))
            if chance.random() > noise:
                value = "one" if field.type == Field.TYPE_STRING else pools.get(field.type, [3])[0]
            held.append(value) if hasattr(held, "append") else setattr(message, field.name, value)
    return message


def damaged(payload, chance):
    data = bytearray(payload)
    for _ in range(chance.randrange(1, 4)):
        at = chance.randrange(len(data) + 1)
        data[at : at + chance.randrange(3)] = chance.randbytes(chance.randrange(3))
    return bytes(data)


@pytest.mark.long
@pytest.mark.lowest
def test_fuzzed_requests_get_clean_refusals_and_leave_a_store_that_opens(service, folder):
    chance, outcomes = random.Random(1), collections.Counter()
    with grpc.insecure_channel(service.address) as channel:
        call(service.address, rpc.ATTACH, name="one", incarnation="one")
        for turn in range(200):
            for method in METHODS:
                request = scramble(method.request(), chance, chance.choice([0.03, 0.1, 0.6]))
                if method in (rpc.REPORT, rpc.RENEW):  # Or most would stop at the first check.
                    request.name = f"{method.name}/{turn}"
                    call(service.address, rpc.ATTACH, name=request.name, incarnation="one")
                if method is rpc.REPORT and turn % 10 == 0:
                    request = pb.ReportRequest(**ENGINE, sequence=turn + 1, state=READY)
                if method is rpc.SESSION and turn % 4:
                    call(service.address, rpc.ATTACH, name=f"session/{turn}", incarnation="one")
                    request.sequence, resolution = turn, view_pb2.Resolution()
                    request.fields = pack(scramble(resolution, chance, 0.1).SerializeToString(), 1)
                payload = request.SerializeToString()
                payload = damaged(payload, chance) if turn % 2 else payload
                try:
                    send(channel, method, payload, f"session/{turn}")
                except grpc.RpcError as failure:
                    assert TRAILER in dict(failure.trailing_metadata()), failure
                    outcomes[method.name, "refused"] += 1
                else:
                    outcomes[method.name, "taken"] += 1
    assert len(outcomes) == 2 * len(METHODS), outcomes
    with Client(service.address) as client:
        views = [view.to_json() for view in client.list()]
    service.send_signal(signal.SIGSTOP)
    copy = folder / "copy"
    copy.mkdir()
    for file in folder.glob("store.db*"):
        (copy / file.name).write_bytes(file.read_bytes())
    with service_process(copy) as reopened, Client(reopened.address) as client:
        assert [view.name for view in client.list()] == [view["name"] for view in views]
