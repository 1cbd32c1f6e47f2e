"""The one module that an adapter imports. docs/own-engine.md is the guide.

The folders here are our own adapters, and the only code that knows an engine or a launcher. The
modules beside them hold what those have in common.
"""

import importlib
import os
import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from launchlink.model.errors import Unsupported as Unsupported
    from launchlink.model.facts import Facts as Facts
    from launchlink.model.facts import named_in as named_in
    from launchlink.model.features import Feature as Feature
    from launchlink.model.features import ForwardPassMetrics as ForwardPassMetrics
    from launchlink.model.features import GpuMemoryService as GpuMemoryService
    from launchlink.model.features import KvEvents as KvEvents
    from launchlink.model.features import Snapshot as Snapshot
    from launchlink.model.findings import Finding as Finding
    from launchlink.model.kv import CacheGroup as CacheGroup
    from launchlink.model.kv import Capacity as Capacity
    from launchlink.model.kv import EventSource as EventSource
    from launchlink.model.kv import Hashing as Hashing
    from launchlink.model.kv import KvDescription as KvDescription
    from launchlink.model.kv import MetricsSource as MetricsSource
    from launchlink.model.notices import Notice as Notice
    from launchlink.model.notices import NoticeCode as NoticeCode
    from launchlink.model.phases import Phase as Phase
    from launchlink.model.places import Node as Node
    from launchlink.model.places import Server as Server
    from launchlink.model.places import Transfer as Transfer
    from launchlink.model.resolution import Resolution as Resolution
    from launchlink.model.schema import FieldSpec as FieldSpec
    from launchlink.model.view import View as View
    from launchlink.planning.job import CannotPlan as CannotPlan
    from launchlink.planning.job import Invocation as Invocation
    from launchlink.planning.planner import Planner as Planner
    from launchlink.planning.planner import Steps as Steps
    from launchlink.runtime.adapter import Adapter as Adapter
    from launchlink.runtime.adapter import Decision as Decision
    from launchlink.runtime.adapter import Input as Input
    from launchlink.runtime.adapter import Resolved as Resolved
    from launchlink.runtime.errors import BootStopped as BootStopped
    from launchlink.runtime.hooks import Hook as Hook
    from launchlink.runtime.hooks import Need as Need
    from launchlink.runtime.hooks import Original as Original
    from launchlink.runtime.plugin import READY as READY
    from launchlink.runtime.plugin import STANDBY as STANDBY
    from launchlink.runtime.plugin import Plugin as Plugin
    from launchlink.runtime.variables import Variables as Variables
    from launchlink.runtime.workers.channel import Channel as Channel
    from launchlink.runtime.workers.messages import Description as Description
    from launchlink.runtime.workers.messages import FieldChange as FieldChange
    from launchlink.runtime.workers.reading import UNCONFIRMED as UNCONFIRMED
    from launchlink.runtime.workers.reading import Reading as Reading
    from launchlink.support.record import Answer as Answer
    from launchlink.support.record import Endpoint as Endpoint
    from launchlink.support.record import Planning as Planning
    from launchlink.support.record import Pod as Pod
    from launchlink.support.record import Support as Support
    from launchlink.support.rules import Rules as Rules
else:
    # Every process of every engine imports this, even with launchlink off, and a worker needs few
    # of these. So a name is loaded when it is first used.
    _NAMES = {
        "model.errors": "Unsupported",
        "model.facts": "Facts named_in",
        "model.features": "Feature ForwardPassMetrics GpuMemoryService KvEvents Snapshot",
        "model.findings": "Finding",
        "model.kv": "CacheGroup Capacity EventSource Hashing KvDescription MetricsSource",
        "model.notices": "Notice NoticeCode",
        "model.phases": "Phase",
        "model.places": "Node Server Transfer",
        "model.resolution": "Resolution",
        "model.schema": "FieldSpec",
        "model.view": "View",
        "planning.job": "CannotPlan Invocation",
        "planning.planner": "Planner Steps",
        "runtime.adapter": "Adapter Decision Input Resolved",
        "runtime.errors": "BootStopped",
        "runtime.hooks": "Hook Need Original",
        "runtime.plugin": "READY STANDBY Plugin",
        "runtime.variables": "Variables",
        "runtime.workers.channel": "Channel",
        "runtime.workers.messages": "Description FieldChange",
        "runtime.workers.reading": "UNCONFIRMED Reading",
        "support.record": "Answer Endpoint Planning Pod Support",
        "support.rules": "Rules",
    }
    _HOMES = {name: home for home, names in _NAMES.items() for name in names.split()}
    __all__ = ["plug_in", *_HOMES]

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"launchlink.{_HOMES[name]}"), name)


_installed: set[str] = set()


def plug_in(adapter: str, kind: str, version: str, oldest: str = "0") -> None:
    """An engine's entry point, called in each of its processes. It runs `plugin.install()`.

    `adapter` is the adapter's package, and `oldest` the first release of the engine that it knows.
    """
    if not os.environ.get("LAUNCHLINK_ENGINE") or adapter in _installed:
        return
    why = f"{kind} {version} is too old: launchlink needs {oldest} or later"
    # A build from source may call itself 0.0.0.dev0, whatever its age.
    if "dev" in version or _numbers(version) >= _numbers(oldest):
        try:
            importlib.import_module(f"{adapter}.plugin").install()
            _installed.add(adapter)
            return
        except SystemExit:  # The plugin has stopped the boot, and said why.
            raise
        except Exception as error:
            why = f"its plugin cannot load: {type(error).__name__}: {error}"
    from launchlink.runtime.plugin import Plugin, give_up

    give_up(Plugin(kind, version), why)


def _numbers(version: str) -> list[int]:
    return [*map(int, re.findall(r"\d+", version)), 0, 0][:3]
