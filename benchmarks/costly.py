"""What the requests cost that are made to be slow."""

import tempfile
import time
from pathlib import Path

from benchmarks.growth import cpu_of
from launchlink.model.secrets import Redactor, holds_secret
from tests import costly_requests
from tests.support import service_process


def _served_in(prepare, scale):
    with tempfile.TemporaryDirectory() as folder, service_process(Path(folder)) as service:
        send = prepare(service.address, scale)
        start = cpu_of(service.pid)
        send()
        return cpu_of(service.pid) - start


def _searched_in(text):
    start = time.process_time()
    holds_secret("x", text)
    Redactor().message(text)
    return time.process_time() - start


def _least_linear(pairs):
    """Of the times at four times the size and at one, the two that are furthest apart."""
    large, small = max(pairs, key=lambda pair: pair[0] / pair[1])
    return large, 4 * small


def costly(turn):
    patterns = costly_requests.patterns(1000, seed=turn)
    slowest = sorted(patterns, key=lambda text: _searched_in(text(2000)))[-10:]
    searches = [(_searched_in(text(120_000)), _searched_in(text(30_000))) for text in slowest]
    kinds = [*costly_requests.TEXTS, *costly_requests.PRODUCTS]
    served = {kind: (_served_in(kind, 4), _served_in(kind, 1)) for kind in kinds}
    worst_text = max(served[kind][0] for kind in costly_requests.TEXTS)
    plain = _served_in(costly_requests.plain_text, 4)
    return {
        "A crafted declaration of 120 KB, against a plain one": (worst_text, plain),
        "A search for secrets, against four of a quarter its size": _least_linear(searches),
        "A costly request, against four of a quarter its size": _least_linear(served.values()),
        "The costliest request": (max(large for large, _ in served.values()), None),
    }
