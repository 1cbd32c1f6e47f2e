from dataclasses import asdict, fields

import toy

from launchlink.adapters import (
    Facts,
    FieldSpec,
    Hook,
    Input,
    KvDescription,
    Need,
    Plugin,
    Reading,
    Resolved,
    Snapshot,
    Unsupported,
)

TUNING = {"remote": True, "minimum": 1}
OPTIONS = {"page_size": TUNING, "max_tokens": TUNING}


class Adapter:
    kind, version = "toy", toy.__version__

    def __init__(self, engine):
        self.engine = engine

    def read_input(self):
        schema = {
            field.name: FieldSpec("toy", field.type, **OPTIONS.get(field.name, {}))
            for field in fields(toy.Config)
        }
        return Input(schema, asdict(self.engine.config), set(self.engine.flags))

    def expand(self, feature, fields, apply, folder):
        if isinstance(feature, Snapshot):
            return {"sleepable": True}
        raise Unsupported("the toy engine only takes snapshots")

    def write(self, decisions, folder):
        for _, values in decisions:
            vars(self.engine.config).update(values)

    def read_resolved(self):
        return Resolved(asdict(self.engine.config))


plugin = Plugin("toy", toy.__version__)


def resolve(original, engine):
    plugin.begin(Adapter(engine))
    with plugin.guard():
        original(engine)
    plugin.resolved()


def start(original, engine, extras):
    with plugin.guard():
        original(engine, {**extras, "launchlink": plugin.channel})
    plugin.ready()


def make_worker(original, worker, config, extras):
    plugin.join(extras["launchlink"])
    original(worker, config, extras)
    reading = Reading()
    kv = reading.fact(
        "kv", lambda: KvDescription(worker.page_size, worker.page_size, worker.pages, "float16")
    )
    plugin.channel.describe(Facts(kv=kv, notices=tuple(reading.notices)))


def install():
    plugin.install(
        [
            Hook("toy:Engine.resolve", resolve, Need.BEGINS, "the boot"),
            Hook("toy:Engine.start", start, Need.DESCRIBES, "readiness"),
            Hook("toy:Worker.__init__", make_worker, Need.DESCRIBES, "kv"),
        ]
    )
