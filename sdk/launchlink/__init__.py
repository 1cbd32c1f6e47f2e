"""Declare what an inference engine must run with, and read what it really runs with."""

import importlib
from typing import TYPE_CHECKING

from launchlink.model.client_errors import Conflict, EngineEnded, NotReady, NotTaken
from launchlink.model.declarations import Declaration, prefer, require
from launchlink.model.errors import (
    AccessDenied,
    BootRefused,
    InvalidInput,
    LaunchlinkError,
    NameInUse,
    NoSuchField,
    NotFound,
    Overloaded,
    ServiceError,
    SourcesMissing,
    TooLate,
    Unreachable,
    WrongPhase,
)
from launchlink.model.features import Feature, ForwardPassMetrics, GpuMemoryService, Snapshot
from launchlink.model.kv import Capacity, EventSource, KvDescription, MetricsSource
from launchlink.model.phases import Phase
from launchlink.model.resolution import Entry, Origin, Outcome, Receipt, Step
from launchlink.model.values import Opaque, Redacted
from launchlink.model.view import Ending, Explanation, View
from launchlink.wire.credentials import Credentials

if TYPE_CHECKING:
    from launchlink.client import AsyncClient, AsyncLaunch, Client, Launch
else:

    def __getattr__(name):
        # Every engine process imports this package for its plugin. Most never need gRPC.
        if name in ("AsyncClient", "AsyncLaunch", "Client", "Launch"):
            return getattr(importlib.import_module("launchlink.client"), name)
        raise AttributeError(f"module 'launchlink' has no attribute {name!r}")


__all__ = [
    "AccessDenied",
    "AsyncClient",
    "AsyncLaunch",
    "BootRefused",
    "Capacity",
    "Client",
    "Conflict",
    "Credentials",
    "Declaration",
    "Ending",
    "EngineEnded",
    "Entry",
    "EventSource",
    "Explanation",
    "Feature",
    "ForwardPassMetrics",
    "GpuMemoryService",
    "InvalidInput",
    "KvDescription",
    "Launch",
    "LaunchlinkError",
    "MetricsSource",
    "NameInUse",
    "NoSuchField",
    "NotFound",
    "NotReady",
    "NotTaken",
    "Opaque",
    "Origin",
    "Outcome",
    "Overloaded",
    "Phase",
    "Receipt",
    "Redacted",
    "ServiceError",
    "Snapshot",
    "SourcesMissing",
    "Step",
    "TooLate",
    "Unreachable",
    "View",
    "WrongPhase",
    "prefer",
    "require",
]
