"""What releases.txt says. This needs no engine."""

import os
from pathlib import Path
from typing import NamedTuple

from packaging.version import Version


class Release(NamedTuple):
    engine: str
    version: str
    pins: str
    note: str


_LINES = Path(__file__).with_suffix(".txt").read_text().splitlines()
LISTED = [Release(*line.split()) for line in _LINES if line and not line.startswith("#")]
SUPPORTED = [(r.engine, r.version) for r in LISTED if r.note != "too-old"]
DYNAMO_PIN = {r.engine: r.version for r in LISTED if r.note == "dynamo"}
TOO_OLD = {r.engine: r.version for r in LISTED if r.note == "too-old"}


def supported(engine):
    return [version for kind, version in SUPPORTED if kind == engine]


def booted(engine):
    """The oldest, Dynamo's pin and the newest, on which all the tests run."""
    versions = supported(engine)
    return list(dict.fromkeys([versions[0], DYNAMO_PIN[engine], versions[-1]]))


ENDS = [(kind, supported(kind)[end]) for kind in ("sglang", "vllm") for end in (0, -1)]
EVERY = bool(os.environ.get("EVERY_RELEASE"))  # `make test-releases` sets this variable.
ENDS_OR_ALL = SUPPORTED if EVERY else ENDS


def folders(engine, version):
    """The release's own, then the one with its pins. An unlisted one takes its predecessor's."""
    listed = [r for r in LISTED if r.engine == engine]
    earlier = [r for r in listed if Version(r.version) <= Version(version)]
    pins = (earlier or listed[:1])[-1].pins
    lent = [] if pins == "-" else [pins.removesuffix(".txt")]
    return list(dict.fromkeys([f"{engine}-{version}", *lent]))
