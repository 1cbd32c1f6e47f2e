"""launchlink, and the same view as JSON in etcd, behind one interface. Both are on loopback TCP."""

import contextlib
import dataclasses
import functools
import itertools
import json
import pickle

import grpc
from aetcd import rpc as etcd

from launchlink import AsyncClient, Client, Credentials, ForwardPassMetrics, Origin, Phase, require
from launchlink.model.resolution import MAX_RUNTIME_HISTORY, Entry, Resolution
from launchlink.model.state import State
from launchlink.runtime.service_reporter import PINGS, ServiceReporter
from launchlink.runtime.settings import Settings
from launchlink.wire import rpc
from launchlink.wire.declarable import declarable_in
from launchlink.wire.dialer import CHANNEL_OPTIONS
from launchlink.wire.report import ResolutionEncoder
from launchlink.wire.state import encode_state
from launchlink.wire.v1 import service_pb2 as pb
from launchlink.wire.views import decode_view
from tests.etcd import Etcd
from tests.support import ROOT, service_process

VIEW = ROOT / ".build" / "bench-view.pb"
CREDENTIALS = Credentials(token="for-the-benchmarks")
TOKEN = CREDENTIALS.metadata()
NAME = "bench/0"
WANTS = (ForwardPassMetrics(), require(page_size=16))
FIELDS = ("page_size", "tp_size", "attention_backend", "max_total_tokens", "weight_version")
_FIELD_MAPS = ("fields", "raw", "explicit", "namespaces", "history")


def real_message():
    """A real engine's view as the service sends it, with the rules of what the engine accepts."""
    return pb.GetResponse.FromString(VIEW.read_bytes()).view


@functools.cache
def real_view():
    return pickle.loads(pickle.dumps(decode_view(real_message())))  # Which decodes it in full.


@functools.cache
def real_rules():
    return pickle.loads(pickle.dumps(declarable_in(real_message())))


def real_reporter(address, name):
    view = real_view()
    settings = Settings(name, address, CREDENTIALS, (), frozenset(), "", 30)
    return ServiceReporter(settings, parts_of(view)[0], view.namespaces, declarable=real_rules())


def parts_of(view):
    state = State(**{field.name: getattr(view, field.name) for field in dataclasses.fields(State)})
    resolution = Resolution(view.raw, view.explicit, tuple(view.history), complete=True)
    return state, dataclasses.replace(resolution, environment=view.environment)


class Launchlink:
    @staticmethod
    @contextlib.contextmanager
    def server(folder, *options, listen="127.0.0.1:0", store=None):
        (folder / "tokens").write_text(f"bench launcher,engine * {CREDENTIALS.token}")
        options = ("--tokens", folder / "tokens", *options)
        with service_process(folder, *options, listen=listen, store=store) as service:
            with Client(service.address, credentials=CREDENTIALS, timeout=120) as client:
                client.declare("bench", *WANTS, source="dynamo", next_start=True)
            yield service.address, service.pid

    @staticmethod
    @contextlib.contextmanager
    def reporter(address, _summary):
        """A function that makes change `n` as an engine does, and returns once it is durable."""
        state, resolution = parts_of(real_view())
        engine = real_reporter(address, NAME)
        engine.attach()

        def change(n):
            nonlocal resolution
            override = Entry("trainer", {"weight_version": str(n)}, Origin.RUNTIME)
            resolution = resolution.extended([override])
            engine.report(dataclasses.replace(state, reason=str(n)), resolution)
            assert engine.flush(60)

        engine.report(dataclasses.replace(state, reason="0"), resolution)
        engine.start()
        with contextlib.closing(engine):
            assert engine.flush(60)
            yield change

    @staticmethod
    async def watch(address, summary):
        """The number of each change, once a publisher's values have been read from it."""
        async with AsyncClient(address, credentials=CREDENTIALS, timeout=60) as client:
            async for view in client.watch(NAME, summary=summary):
                kv = view.kv
                assert view.phase == "ready" and kv.event_block_size and kv.sources[0].endpoint
                assert summary or all(view[field] for field in FIELDS)
                yield int(view.reason)

    @staticmethod
    async def writer(address, name, reports=None):
        """An engine with a session of its own. The function reports, and gives its channel."""
        channel = grpc.aio.insecure_channel(address, list((dict(CHANNEL_OPTIONS) | PINGS).items()))
        await rpc.ATTACH.start(channel, pb.AttachRequest(name=name, incarnation="one"), 60, TOKEN)
        session = channel.stream_stream(rpc.SESSION.path)(metadata=TOKEN)

        async def ask(payload):
            await session.write(payload)
            assert not pb.SessionResponse.FromString(await session.read()).refusal
            return channel

        await ask(pb.SessionRequest(name=name, incarnation="one").SerializeToString())
        turns = itertools.cycle(reports or Launchlink.encoded())
        return lambda n: ask(next(turns) + pb.SessionRequest(sequence=n).SerializeToString())

    @staticmethod
    @functools.cache
    def encoded(phase=Phase.READY):
        """Two reports that differ in one field, as after a weight update."""
        state, resolution = parts_of(view := real_view())
        encoder, reports = ResolutionEncoder(view.namespaces, real_rules()), []
        for version in "12":
            changed = resolution.extended(
                [Entry("trainer", {"weight_version": version}, Origin.RUNTIME)]
            )
            request = pb.SessionRequest(state=encode_state(dataclasses.replace(state, phase=phase)))
            request.fields, request.changes = encoder.encode(changed)
            reports.append(request.SerializeToString())
        return reports


class JsonInEtcd:
    @staticmethod
    @contextlib.contextmanager
    def server(folder):
        with Etcd(folder) as cluster:
            yield cluster.addresses[0], cluster.processes[0].pid

    @staticmethod
    @contextlib.contextmanager
    def reporter(address, summary):
        """For watchers of summaries it keeps one beside the view, as launchlink does."""
        document = real_view().to_json()
        resolved = len(document["history"])

        def change(n):
            override = {**document["history"][-1], "source": "trainer", "origin": "runtime"}
            document["history"].append({**override, "fields": {"weight_version": str(n)}})
            del document["history"][resolved:-MAX_RUNTIME_HISTORY]
            document["fields"]["weight_version"] = document["reason"] = str(n)
            values = {b"full": document}
            if summary:
                values[b"summary"] = {k: v for k, v in document.items() if k not in _FIELD_MAPS}
            puts = [{"request_put": {"key": k, "value": _dump(v)}} for k, v in values.items()]
            store.Txn(etcd.TxnRequest(success=puts))

        with grpc.insecure_channel(address) as channel:
            store = etcd.KVStub(channel)
            change(0)
            yield change

    @staticmethod
    async def watch(address, summary):
        async with _own_connection(address) as channel:
            create = {"key": b"summary" if summary else b"full", "start_revision": 1}
            stream = etcd.WatchStub(channel).Watch([etcd.WatchRequest(create_request=create)])
            async for answer in stream:
                for event in answer.events:
                    view = json.loads(event.kv.value)
                    kv = view["kv"]
                    assert view["phase"] == "ready" and kv["event_block_size"]
                    assert kv["sources"][0]["endpoint"]
                    assert summary or all(view["fields"][field] for field in FIELDS)
                    yield int(view["reason"])

    @staticmethod
    async def writer(address, name):
        send = _own_connection(address).unary_unary("/etcdserverpb.KV/Put")
        put = etcd.PutRequest(key=name.encode(), value=_dump(real_view().to_json()))
        payload = put.SerializeToString()
        return lambda _: send(payload)


def _dump(document):
    return json.dumps(document, separators=(",", ":")).encode()


def _own_connection(address):
    options = [("grpc.use_local_subchannel_pool", 1), ("grpc.max_receive_message_length", -1)]
    return grpc.aio.insecure_channel(address, [*options, ("grpc.enable_http_proxy", 0)])
