"""A toy engine with its own resolver and a worker process. It knows only how to load plugins."""

import json
import multiprocessing
import sys
from dataclasses import dataclass
from importlib.metadata import entry_points

__version__ = "1.0"


@dataclass
class Config:
    page_size: int | None = None
    max_tokens: int = 4096
    load_format: str = "auto"
    api_key: str | None = None
    port: int = 0
    sleepable: bool = False


def load_plugins():
    for plugin in entry_points(group="toy.plugins"):
        plugin.load()()


class Worker:
    def __init__(self, config, extras):
        self.page_size = config.page_size
        self.pages = config.max_tokens // config.page_size


def work(config, extras, pipe):
    load_plugins()
    pipe.send(Worker(config, extras).pages)


class Engine:
    def __init__(self, flags):
        self.flags = flags
        self.config = Config(**flags)

    def resolve(self):
        size = self.config.page_size or 8
        if size > self.config.max_tokens:
            raise ValueError("not even one page fits")
        self.config.page_size = size + size % 2

    def start(self, extras):
        context = multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe()
        worker = context.Process(target=work, args=(self.config, extras, theirs))
        worker.start()
        theirs.close()
        self.pages = ours.recv()
        worker.join()


def main():
    """Takes its flags as JSON. With --serve, it starts the worker and runs until stdin closes."""
    load_plugins()
    engine = Engine(json.loads(sys.argv[1]))
    engine.resolve()
    if "--serve" in sys.argv:
        engine.start({})
        print(engine.pages, flush=True)
        sys.stdin.read()
