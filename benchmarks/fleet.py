"""A fleet of live engines, made from the real view.

They are replicas of a few configurations. Each has its own name, host, ports, folder and seed.
"""

import contextlib
import copy
import functools
import random
from dataclasses import replace

from benchmarks.against_etcd import serving
from benchmarks.clients import clients, hold_engines
from benchmarks.sides import Launchlink, parts_of, real_rules, real_view
from launchlink.model.checker import Expansion
from launchlink.wire.packing import FAST, pack, unpack
from launchlink.wire.report import ResolutionEncoder
from launchlink.wire.state import encode_state
from launchlink.wire.v1 import service_pb2 as pb

_CONFIGURATIONS = {
    "llama": {"tp_size": 1, "context_length": 8192, "mem_fraction_static": 0.88},
    "qwen": {"tp_size": 2, "context_length": 32768, "max_total_tokens": 400_000},
    "mixtral": {"tp_size": 4, "context_length": 16384, "kv_cache_dtype": "fp8_e4m3"},
    "deepseek": {"tp_size": 8, "context_length": 65536, "attention_backend": "flashinfer"},
}
_FOLDER = "/tmp/" + "?" * 12


@contextlib.contextmanager
def fleet(most, alike=True):
    """The service's address, and a function that starts engines until there are that many.

    Unless they are `alike`, each also has values of its own in a tenth of its fields.
    """
    with (
        serving(Launchlink) as (address, _),
        clients(_engines, most, address, alike) as (tell, done),
    ):
        yield address, lambda size: (tell(size), done())


def name_of(number):
    return f"bench/{_model_of(number)}/{number}"


def _model_of(number):
    return list(_CONFIGURATIONS)[number % len(_CONFIGURATIONS)]


async def _engines(pipe, share, address, alike):
    def writer(number):
        return Launchlink.writer(address, name_of(number), [_report(number, alike)])

    await hold_engines(pipe, share, writer)


def _report(number, alike):
    draw, model = random.Random(number), f"/models/{_model_of(number)}"
    host, port = f"10.0.{number // 250}.{number % 250 + 1}", draw.randrange(20_000, 30_000)
    folder = f"/tmp/{draw.getrandbits(48):012x}"
    events, metrics = f"tcp://{host}:{port + 1}", f"ipc://{folder}/metrics"
    own = {
        **_CONFIGURATIONS[_model_of(number)],
        **dict.fromkeys(["model_path", "tokenizer_path", "served_model_name"], model),
        "host": host,
        "port": port,
        "nccl_port": draw.randrange(30_000, 40_000),
        "random_seed": draw.getrandbits(30),
        "kv_events_config": f'{{"publisher": "zmq", "endpoint": "{events}"}}',
        "forward_pass_metrics_ipc_name": metrics,
    }
    state, resolution = parts_of(real_view())
    if not alike:
        keys = draw.sample(sorted(resolution.raw.keys() - {"page_size"}), len(resolution.raw) // 10)
        own = {key: draw.getrandbits(30) for key in keys} | own
    entries = tuple(
        replace(entry, fields={key: own.get(key, value) for key, value in entry.fields.items()})
        if own.keys() & entry.fields.keys()
        else entry
        for entry in resolution.entries
    )
    passed = own.keys() - {key for entry in entries for key in entry.fields}
    order = random.Random(0).sample(list(resolution.raw), len(resolution.raw))  # Not sorted.
    resolution = replace(
        resolution,
        raw={key: own[key] if key in passed else resolution.raw[key] for key in order},
        explicit=resolution.explicit | passed,
        entries=entries,
        environment={**resolution.environment, "SGLANG_HOST_IP": host},
    )
    source = replace(state.kv.sources[0], endpoint=events, local_only=False)
    state = replace(
        state,
        host=f"pod-{number}",
        model=model,
        kv=replace(state.kv, sources=(source,), total_blocks=draw.randrange(20_000, 21_000)),
        metrics=(replace(state.metrics[0], endpoint=f"{metrics}.0"),),
        server=replace(state.server, url=f"http://{host}:{port}", models=(model,)),
    )
    request = pb.SessionRequest(state=encode_state(state))
    fields, request.changes = copy.copy(_unresolved()).encode(resolution)
    request.fields = pack(unpack(fields).replace(_FOLDER.encode(), folder.encode()), FAST)
    return request.SerializeToString()


@functools.cache
def _unresolved():
    """An encoder as an engine has it before it resolves, with the rules already encoded."""
    # Unless the operator has set up KV events, the rules name the engine's own folder for them.
    events = Expansion({"kv_events_config": f'{{"endpoint": "ipc://{_FOLDER}/inproc-events"}}'})
    rules = replace(real_rules(), features={**real_rules().features, "kv_events": events})
    encoder = ResolutionEncoder(real_view().namespaces, rules)
    encoder.encode(replace(parts_of(real_view())[1], complete=False))
    return encoder
