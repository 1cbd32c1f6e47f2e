"""What a `kv_transfer_config` says, given as a map. This needs no vLLM."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

Connector = Mapping[str, Any]


def peer_connector(option: Connector) -> Connector | None:
    """The one that talks to other engines. None if they all only offload."""
    connectors = [connector for connector in _inside(option) if connector.get("kv_connector")]
    nixl = [connector for connector in connectors if name_of(connector) == "nixl"]
    one_way = [c for c in connectors if c.get("kv_role") in ("kv_producer", "kv_consumer")]
    return next(iter(nixl or one_way), None)


def name_of(connector: Connector) -> str:
    name = str(connector["kv_connector"])
    return "nixl" if name.startswith("Nixl") else name


def is_enforced(connector: Connector) -> bool:
    """Whether it refuses a peer with another compatibility hash."""
    return name_of(connector) == "nixl" and _extra(connector).get("enforce_handshake_compat", True)


def transfer_mode(connector: Connector) -> str:
    pushes = connector["kv_connector"] == "NixlPushConnector"
    return "push" if pushes or _extra(connector).get("transfer_mode") == "push" else "pull"


def _inside(option: Connector) -> list[Connector]:
    """A MultiConnector has others in it, and so has Dynamo's PdConnector."""
    inner = _extra(option).get("connectors")
    if not isinstance(inner, list):
        return [option]
    return [connector for each in inner if isinstance(each, dict) for connector in _inside(each)]


def _extra(connector: Connector) -> Connector:
    extra = connector.get("kv_connector_extra_config")
    return extra if isinstance(extra, dict) else {}
