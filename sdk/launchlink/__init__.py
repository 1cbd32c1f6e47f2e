"""Declare what an inference engine must run with, and read what it really runs with."""

import importlib
from typing import TYPE_CHECKING

# The build reads it here, and `make generate` copies it into the Helm chart.
__version__ = "0.3.0"

if TYPE_CHECKING:
    from launchlink.client import (
        AsyncClient,
        AsyncEngineProcess,
        AsyncLaunch,
        Client,
        EngineProcess,
        Launch,
    )
    from launchlink.model.client_errors import EngineEnded, NeverReady, NotReady, NotTaken
    from launchlink.model.declarations import Declaration, Fields, prefer, require
    from launchlink.model.errors import (
        AccessDenied,
        BootRefused,
        CannotHash,
        InvalidInput,
        LaunchlinkError,
        NameInUse,
        NoSuchField,
        NotFound,
        Overloaded,
        OverQuota,
        Rejected,
        ServiceError,
        SourcesMissing,
        TooLate,
        Unauthenticated,
        Unreachable,
        WrongPhase,
    )
    from launchlink.model.features import (
        Feature,
        ForwardPassMetrics,
        GpuMemoryService,
        KvEvents,
        Snapshot,
    )
    from launchlink.model.history import DeclarationChange, PastEngine
    from launchlink.model.kv import (
        CacheGroup,
        Capacity,
        EventSource,
        Hashing,
        KvDescription,
        LoraKey,
        MetricsSource,
    )
    from launchlink.model.notices import Notice, NoticeCode
    from launchlink.model.phases import Phase
    from launchlink.model.places import Node, Server, Transfer
    from launchlink.model.precedence import Claim, Clash, Conflict
    from launchlink.model.preview import Effect, Preview
    from launchlink.model.resolution import Entry, Origin, Outcome, Receipt, Step
    from launchlink.model.values import Opaque, Redacted, Untyped
    from launchlink.model.view import Ending, Explanation, Pending, View
    from launchlink.wire.credentials import Credentials
else:
    # Each of an engine's processes imports this package for its plugin, and needs little of it. So
    # a name is looked for when it is first used, in these modules, of which the last loads gRPC.
    _HOMES = (
        *(f"model.{name}" for name in ("errors", "values", "phases", "notices", "kv", "features")),
        *(f"model.{name}" for name in ("declarations", "resolution", "precedence", "places")),
        *("model.view", "model.history", "model.preview", "model.client_errors"),
        *("wire.credentials", "client"),
    )

    def __getattr__(name):
        for home in _HOMES if name in __all__ else ():
            if found := getattr(importlib.import_module(f"{__name__}.{home}"), name, None):
                globals()[name] = found
                return found
        raise AttributeError(f"module 'launchlink' has no attribute {name!r}")

    def __dir__():
        return sorted({*globals(), *__all__})


__all__ = [
    "AccessDenied",
    "AsyncClient",
    "AsyncEngineProcess",
    "AsyncLaunch",
    "BootRefused",
    "CacheGroup",
    "CannotHash",
    "Capacity",
    "Claim",
    "Clash",
    "Client",
    "Conflict",
    "Credentials",
    "Declaration",
    "DeclarationChange",
    "Effect",
    "Ending",
    "EngineEnded",
    "EngineProcess",
    "Entry",
    "EventSource",
    "Explanation",
    "Feature",
    "Fields",
    "ForwardPassMetrics",
    "GpuMemoryService",
    "Hashing",
    "InvalidInput",
    "KvDescription",
    "KvEvents",
    "Launch",
    "LaunchlinkError",
    "LoraKey",
    "MetricsSource",
    "NameInUse",
    "NeverReady",
    "NoSuchField",
    "Node",
    "NotFound",
    "NotReady",
    "NotTaken",
    "Notice",
    "NoticeCode",
    "Opaque",
    "Origin",
    "Outcome",
    "OverQuota",
    "Overloaded",
    "PastEngine",
    "Pending",
    "Phase",
    "Preview",
    "Receipt",
    "Redacted",
    "Rejected",
    "Server",
    "ServiceError",
    "Snapshot",
    "SourcesMissing",
    "Step",
    "TooLate",
    "Transfer",
    "Unauthenticated",
    "Unreachable",
    "Untyped",
    "View",
    "WrongPhase",
    "prefer",
    "require",
]
