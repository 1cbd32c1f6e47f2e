"""Has Dynamo's worker relay the events that `KvEvents` turns on.

The worker decides whether to relay from its flags, before any plugin loads. It acts on that only
once the engine is up, so these hooks can still change its decision.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from launchlink.adapters import Hook, Need, Original, Unsupported

_PUBLISHER = "dynamo.sglang.publisher"
_GIVES = "Dynamo's relay of KV events"

_wanted = False
_hooked = True


def hooks() -> list[Hook]:
    return [
        Hook(f"{_PUBLISHER}:setup_sgl_metrics", _set_up, Need.DESCRIBES, _GIVES, _not_hooked),
        Hook(f"{_PUBLISHER}:format_zmq_endpoint", _endpoint, Need.DESCRIBES, _GIVES, _not_hooked),
    ]


def prepare(fields: Mapping[str, Any], apply: bool) -> None:
    """Raises Unsupported if Dynamo's router would not get the events."""
    global _wanted
    if fields["tokenizer_worker_num"] > 1 or not _hooked:
        raise Unsupported(
            "Dynamo would not relay the events; pass --kv-events-config to the worker"
        )
    _wanted |= apply


def _not_hooked() -> None:
    global _hooked
    _hooked = False


def _set_up(original: Original, engine: Any, config: Any, *args: Any, **kwargs: Any) -> Any:
    config.dynamo_args.use_kv_events |= _wanted
    return original(engine, config, *args, **kwargs)


def _endpoint(original: Original, endpoint: str, *args: Any, **kwargs: Any) -> Any:
    """Dynamo's function takes only TCP, though its subscriber can dial a Unix socket."""
    private = _wanted and endpoint.startswith("ipc://")
    return endpoint if private else original(endpoint, *args, **kwargs)
