"""Breaks each hook and each read in turn, in real engines, and compares with a healthy boot."""

import functools
import itertools
import json
import tempfile
from pathlib import Path
from typing import NamedTuple

import pytest

from launchlink import Client, View, require
from launchlink.runtime.workers.reading import UNCONFIRMED
from tests.engines import releases
from tests.engines.forks import forker
from tests.support import Served

STOPPED = "launchlink stopped the boot: "
# Only a worker can confirm these.
REQUIRED = {"sglang": {"max_total_tokens": 1024}, "vllm": {"page_size": 48}}
# These differ between any two boots.
VOLATILE = {"port", "instance_id"}
# A request to the library, the same and then a pause or a shutdown, and one to the HTTP server.
WAYS = ("offline", "pausing", "stopping", "served")


class Outcome(NamedTuple):
    tokens: list | None
    status: int | None
    view: View
    log: str


class Trial:
    """Boots of one engine whose worker does not run with what was resolved.

    SGLang's cuts max_running_requests back, and vLLM's settles on another block size. So a view
    that passes off what was resolved for what runs has a wrong number.
    """

    def __init__(self, kind, boot, client, folder):
        self.kind, self.needs = kind, {}
        self._boot, self._client, self._folder = boot, client, folder
        self._names = (f"engine-{number}" for number in itertools.count())
        events = {"publisher": "zmq", "endpoint": f"ipc://{folder}/kv"}
        self._arguments = {
            "sglang": {
                "kv_events_config": json.dumps(events),
                "enable_forward_pass_metrics": True,
                "forward_pass_metrics_ipc_name": f"ipc://{folder}/metrics",
                "max_running_requests": 5000,
            },
            "vllm": {"kv_events_config": {**events, "enable_kv_cache_events": True}},
        }[kind]
        self.healthy = functools.cache(self._healthy)

    def run(self, way, declared, how, what):
        name = next(self._names)
        env = {"LAUNCHLINK_ENGINE": name, "LAUNCHLINK_ADDRESS": self._client.address}
        if declared:
            env = self._client.declare(name, require(**REQUIRED[self.kind]), source="test").env
        env = {**env, "WORKER_BLOCK_SIZE": "48"}
        broken = {"how": how, "what": what}
        with self._boot(env, self._arguments, way == "served", broken) as engine:
            if engine.tokens:
                self.needs = self.needs or engine.ask(do="hooks")
                assert way != "pausing" or engine.ask(do="pause") == {}
                assert way != "stopping" or engine.ask(do="stop") == {}
                assert engine.ask(do="flush") == {}
            view = self._client.get(name)
        return Outcome(engine.tokens, engine.status, view, self._boot.log.read_text())

    def traced(self, way, how):
        """The hooks that a healthy boot has "called", or the attributes that it has "read"."""
        self.healthy(way, False)
        lines = map(str.split, (self._folder / f"{way}-False").read_text().splitlines())
        return {what for verb, what in lines if verb == how}

    def way_to(self, target):
        """The cheapest that calls this hook, if any does."""
        return next((way for way in WAYS if target in self.traced(way, "called")), None)

    def faults(self, way, how, what, may_stop):
        """What is amiss with a requirement and, if that stops the boot, without one.

        `may_stop` is given the view of the boot without.
        """
        bound = self.run(way, True, how, what)
        if bound.tokens:
            return [f"{what}: {fault}" for fault in self._serving(bound, way, True)]
        free = self.run(way, False, how, what)
        found = [*_stopping(bound), *self._serving(free, way, False)]
        if not may_stop(free.view):
            found.append(f"it stopped: {bound.view.reason}")
        return [f"{what}: {fault}" for fault in found]

    def _healthy(self, way, declared):
        outcome = self.run(way, declared, "traced", str(self._folder / f"{way}-{declared}"))
        view = outcome.view
        assert outcome.tokens and not view.notices, outcome.log
        assert way == "stopping" or (view.phase == "ready" and view.kv.sources and view.capacity)
        return outcome

    def _serving(self, outcome, way, declared):
        healthy, view = self.healthy(way, declared), outcome.view
        if outcome.tokens != healthy.tokens:
            yield f"it did not serve: {outcome.log[-1500:]}"
            return
        if view.phase == "failed" and way != "stopping":
            yield f"it serves, and its view has failed: {view.reason}"
        if not view.notices and way != "stopping":  # By then its view may have ended.
            yield "no notice"
        if "launchlink/" in outcome.log:
            yield f"a traceback of ours: {outcome.log[-1500:]}"
        right = _numbers(self.healthy("offline" if way == "stopping" else way, declared).view)
        for key, value in _numbers(view).items():
            if value not in (right.get(key), UNCONFIRMED) and key not in VOLATILE:
                yield f"{key} is {value}, not {right.get(key)}"
        if declared and any(view.fields.get(k) != v for k, v in REQUIRED[self.kind].items()):
            yield "it serves, and the requirement is not confirmed"


def _stopping(outcome):
    view, lines = outcome.view, outcome.log.splitlines()
    if view.phase != "failed" or not view.reason:
        yield f"it stopped, and its view is {view.phase}: {view.reason}"
    elif not any(STOPPED in line and view.reason in line for line in lines):
        yield f"no line gives the reason, {view.reason}: {outcome.log[-1500:]}"
    if outcome.status == 0:
        yield "it stopped with status 0"


def _numbers(view):
    parts = {"kv": view.kv, "capacity": view.capacity}
    numbers = {f"{n}.{k}": v for n, part in parts.items() if part for k, v in vars(part).items()}
    numbers["metrics"] = view.metrics
    absent = {key for key in ("kv.sources", "kv.hashing", "metrics") if not numbers.get(key)}
    return {**view.fields, **{key: numbers[key] for key in numbers.keys() - absent}}


@pytest.fixture(scope="module", params=["sglang", "vllm"])
def trial(request):
    with (
        tempfile.TemporaryDirectory(prefix="ll-") as path,
        Served(folder := Path(path)) as served,
        Client(served.address) as client,
        forker(request.param, folder) as boot,
    ):
        trial = Trial(request.param, boot, client, folder)
        trial.healthy("offline", False)
        yield trial


def report(faults):
    assert not faults, "\n".join(faults)


def skip_unless_sampled(number):
    if number % 3 and not releases.EVERY:
        pytest.skip("`make test-releases` runs this case")


@pytest.mark.parametrize("how", ["missing", "raises"])
def test_each_hook(trial, how, subtests):
    assert len(trial.needs) > 10
    for number, (target, need) in enumerate(trial.needs.items()):
        way = trial.way_to(target)
        if how == "missing" and way != "served":  # That shows as the plugin loads, called or not.
            way = "offline"
        with subtests.test():
            if not way:
                pytest.skip(f"no boot here calls {target}, so it cannot be made to raise")
            if how == "missing" and need == "DESCRIBES":
                skip_unless_sampled(number)
            report(trial.faults(way, how, target, lambda _, need=need: need != "DESCRIBES"))


def test_each_read_of_a_worker(trial, subtests):
    def unconfirmed(view):
        return any(view[key] == UNCONFIRMED for key in REQUIRED[trial.kind])

    paths = trial.traced("offline", "read")
    leaves = sorted(paths - {path.rpartition(".")[0] for path in paths})
    assert len(leaves) > 10
    for number, path in enumerate(leaves):
        with subtests.test():
            skip_unless_sampled(number)
            report(trial.faults("offline", "hidden", path, unconfirmed))


@pytest.mark.parametrize("method", ["read_input", "read_resolved"])
def test_each_read_of_the_adapter(trial, method):
    report(trial.faults("offline", "unread", method, lambda _: True))
